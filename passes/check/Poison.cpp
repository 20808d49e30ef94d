//===- Poison.cpp - NaN in every dead byte of the arena -------------------===//
//
// A frame holds nothing but its routine's buffers and its callees' frames, so
// poisoning buffers poisons frames too.
//
//===----------------------------------------------------------------------===//

#include "dialects/exec/Programs.h"
#include "passes/Passes.h"
#include "passes/check/Effects.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/MapVector.h"

namespace oslo {
#define GEN_PASS_DEF_POISONPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

static void poisonDeadBuffers(Block &body) {
  struct Uses {
    Operation *first, *last;
  };
  llvm::MapVector<Value, Uses> uses;
  for (Operation &op : body) {
    if (isa<exec::ViewOp>(op))
      continue;
    for (Value buffer : getBufferUser(&op)->getOperands()) {
      auto alloc = exec::getOrigin(buffer).root.getDefiningOp<exec::AllocOp>();
      if (alloc && !alloc.getPersistent() && !exec::isOnHost(alloc))
        uses.insert({alloc.getResult(), Uses{&op, &op}}).first->second.last =
            &op;
    }
  }
  for (auto [buffer, range] : uses) {
    OpBuilder b(range.first);
    exec::PoisonOp::create(b, buffer.getLoc(), buffer);
    // The trainer has yet to read it.
    if (isa<exec::MeanOp>(range.last))
      continue;
    b.setInsertionPointAfter(range.last);
    exec::PoisonOp::create(b, buffer.getLoc(), buffer);
  }
}

namespace {
struct PoisonPass : oslo::impl::PoisonPassBase<PoisonPass> {
  void runOnOperation() override {
    auto programs = exec::getPrograms(getOperation(), exec::Offsets::Either);
    if (failed(programs))
      return signalPassFailure();
    for (exec::ProgramOp program : *programs)
      for (Operation &scope : *program.getBody())
        if (isa<exec::RoutineOp, exec::StageOp>(scope))
          poisonDeadBuffers(scope.getRegion(0).front());
  }
};
} // namespace
