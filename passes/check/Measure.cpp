//===- Measure.cpp - The live bytes that an arena must hold ---------------===//
//
// Walks a step backward with its calls flattened. A byte is live from a write
// to the last read of that write, whichever buffer or frame it is part of. No
// allocator can do with less, for the same order of work.
//
//===----------------------------------------------------------------------===//

#include "dialects/exec/Programs.h"
#include "passes/Passes.h"
#include "passes/check/Effects.h"
#include "passes/check/RangeMap.h"

#include "llvm/Support/FormatVariadic.h"

#include <variant>

namespace oslo {
#define GEN_PASS_DEF_MEASUREPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

namespace {
using LiveBytes = RangeMap<std::monostate>;

/// Some bytes of one alloc in one call. `live` is null if they do not count.
struct Place {
  LiveBytes *live = nullptr;
  ByteRange bytes;
};

class Meter {
public:
  explicit Meter(const SymbolTable &symbols) : symbols(symbols) {}

  void walk(Block &body, ArrayRef<Place> arguments);

  int64_t peak = 0;
  /// The routine that runs at the peak, or null for the stage itself.
  exec::RoutineOp peakRoutine;

private:
  void hold(Place place) {
    if (place.live)
      total += place.bytes.size() - place.live->set({place.bytes, {}});
  }
  void release(Place place) {
    if (place.live)
      total -= place.live->erase(place.bytes);
  }

  const SymbolTable &symbols;
  int64_t total = 0;
};
} // namespace

void Meter::walk(Block &body, ArrayRef<Place> arguments) {
  std::map<Operation *, LiveBytes> allocs;
  auto locate = [&](Value buffer) -> Place {
    auto [root, offset] = exec::getOrigin(buffer);
    ByteRange bytes{offset, offset + exec::getBufferBytes(buffer)};
    if (auto argument = dyn_cast<BlockArgument>(root)) {
      Place outer = arguments[argument.getArgNumber()];
      return {outer.live, bytes + outer.bytes.begin};
    }
    if (exec::isPersistent(root) || exec::isOnHost(root))
      return {};
    return {&allocs[root.getDefiningOp()], bytes};
  };

  for (Operation &op : llvm::reverse(body)) {
    if (auto call = dyn_cast<exec::CallOp>(op)) {
      auto callee = symbols.lookup<exec::RoutineOp>(call.getCallee());
      walk(*callee.getBody(), llvm::map_to_vector(call.getBuffers(), locate));
      continue;
    }
    if (auto alloc = dyn_cast<exec::AllocOp>(op))
      release(locate(alloc));
    Effects effects = getEffects(getBufferUser(&op));
    for (OpOperand *operand : effects.reads)
      hold(locate(operand->get()));
    for (OpOperand *operand : effects.writes)
      hold(locate(operand->get()));
    if (total > peak) {
      peak = total;
      peakRoutine = dyn_cast<exec::RoutineOp>(body.getParentOp());
    }
    if (isa<exec::AwaitOp>(op))
      continue;
    for (OpOperand *operand : effects.writes)
      release(locate(operand->get()));
    for (OpOperand *operand : effects.reads)
      hold(locate(operand->get()));
  }
}

static void printMeasures(exec::StageOp stage, const SymbolTable &symbols) {
  int64_t persistent = 0;
  for (auto alloc : stage.getOps<exec::AllocOp>())
    if (alloc.getPersistent() && !exec::isOnHost(alloc))
      persistent += exec::getBufferBytes(alloc);
  Meter meter(symbols);
  meter.walk(*stage.getBody(), {});
  llvm::outs() << llvm::formatv(
      "stage {0}: arena {1}, live {2}, of which persistent {3}, in {4}\n",
      stage.getIndex(), *stage.getArenaBytes(), persistent + meter.peak,
      persistent,
      meter.peakRoutine ? meter.peakRoutine.getSymName()
                        : StringRef("the stage"));
}

namespace {
struct MeasurePass : oslo::impl::MeasurePassBase<MeasurePass> {
  void runOnOperation() override {
    auto programs = exec::getPrograms(getOperation(), exec::Offsets::Set);
    if (failed(programs))
      return signalPassFailure();
    for (exec::ProgramOp program : *programs) {
      SymbolTable symbols(program);
      for (auto stage : program.getOps<exec::StageOp>())
        printMeasures(stage, symbols);
    }
    markAllAnalysesPreserved();
  }
};
} // namespace
