//===- Allocate.cpp - Offsets of buffers and frames -----------------------===//

#include "passes/memory/Allocate.h"

#include "dialects/exec/Programs.h"
#include "dialects/oslo/ForwardOnly.h"
#include "passes/Passes.h"

#include "mlir/IR/Threading.h"
#include "llvm/Support/FormatVariadic.h"

namespace oslo {
#define GEN_PASS_DEF_ALLOCATEPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

static int64_t getBytes(exec::AllocOp alloc) {
  return exec::alignBytes(exec::getBufferBytes(alloc));
}

static int64_t getFrameBytes(exec::CallOp call,
                             SymbolTableCollection &symbols) {
  auto callee = symbols.lookupNearestSymbolFrom<exec::RoutineOp>(
      call, call.getCalleeAttr());
  return callee.getFrameBytes().value();
}

LiveRanges oslo::findLiveRanges(Block &body, bool host,
                                SymbolTableCollection &symbols) {
  LiveRanges ranges;
  int64_t step = 0;
  for (Operation &op : body) {
    if (isa<exec::AllocOp, exec::ViewOp>(op))
      continue;
    ++step;
    auto await = dyn_cast<exec::AwaitOp>(op);
    Operation *user = await ? await.getEvent().getDefiningOp() : &op;
    for (Value buffer : user->getOperands()) {
      auto alloc = exec::getOrigin(buffer).root.getDefiningOp<exec::AllocOp>();
      if (!alloc || alloc.getPersistent() || exec::isOnHost(alloc) != host)
        continue;
      auto [range, _] = ranges.insert({alloc, {getBytes(alloc), step, step}});
      range->second.last = step;
    }
    if (auto call = dyn_cast<exec::CallOp>(op); call && !host)
      ranges[call] = {getFrameBytes(call, symbols), step, step};
  }
  return ranges;
}

/// Persistent buffers go at the bottom, and the rest is packed above them.
/// Returns the size of it all.
static int64_t allocate(Block &body, bool host,
                        SymbolTableCollection &symbols) {
  LiveRanges ranges = findLiveRanges(body, host, symbols);
  int64_t base = 0;
  for (auto alloc : body.getOps<exec::AllocOp>()) {
    if (exec::isOnHost(alloc) != host || ranges.contains(alloc))
      continue;
    alloc.setOffset(base);
    // A transient buffer that nothing uses takes no room.
    if (alloc.getPersistent())
      base += getBytes(alloc);
  }

  Packing packing = packBlocks(llvm::to_vector(ranges.values()));
  for (auto [op, offset] : llvm::zip_equal(ranges.keys(), packing.offsets)) {
    if (auto call = dyn_cast<exec::CallOp>(op))
      call.setFrame(base + offset);
    else
      cast<exec::AllocOp>(op).setOffset(base + offset);
  }
  return base + packing.bytes;
}

static int64_t allocateFrame(exec::RoutineOp routine,
                             SymbolTableCollection &symbols) {
  int64_t bytes = allocate(*routine.getBody(), /*host=*/false, symbols);
  routine.setFrameBytes(bytes);
  return bytes;
}

int64_t oslo::allocateRoutine(exec::RoutineOp routine) {
  SymbolTableCollection symbols;
  return allocateFrame(routine, symbols);
}

void oslo::allocateProgram(exec::ProgramOp program) {
  SymbolTableCollection symbols;
  for (auto routine : program.getOps<exec::RoutineOp>())
    allocateFrame(routine, symbols);
  parallelForEach(
      program.getContext(), llvm::to_vector(program.getOps<exec::StageOp>()),
      [](exec::StageOp stage) {
        SymbolTableCollection own;
        stage.setArenaBytes(allocate(*stage.getBody(), /*host=*/false, own));
        stage.setHostBytes(allocate(*stage.getBody(), /*host=*/true, own));
      });
}

/// Empty if `program` stays within the room that its leader's plan leaves.
static std::string findExcess(exec::ProgramOp program) {
  auto room = program->getAttrOfType<DenseI64ArrayAttr>(kRoomAttr);
  if (!room || room.size() != 2 * program.getMesh().getPp())
    return "";
  for (auto stage : program.getOps<exec::StageOp>()) {
    for (bool host : {false, true}) {
      int64_t bytes = *(host ? stage.getHostBytes() : stage.getArenaBytes());
      if (int64_t limit = room[2 * stage.getIndex() + host]; bytes > limit)
        return llvm::formatv("under the plan for training that takes {0:N} "
                             "bytes of {1} on stage "
                             "{2}, where the budget leaves {3:N}",
                             bytes, host ? "host memory" : "the device",
                             stage.getIndex(), limit);
    }
  }
  return "";
}

namespace {
struct AllocatePass : oslo::impl::AllocatePassBase<AllocatePass> {
  void runOnOperation() override {
    auto programs = exec::getPrograms(getOperation(), exec::Offsets::Either);
    if (failed(programs))
      return signalPassFailure();
    for (exec::ProgramOp program : *programs) {
      allocateProgram(program);
      if (std::string excess = findExcess(program); !excess.empty()) {
        blameTrainingPlan(getOperation(), program.getEntry(), excess);
        program.erase();
      }
    }
  }
};
} // namespace
