//===- Awaits.cpp - Collectives that run beside a call's work -------------===//

#include "passes/schedule/Awaits.h"

#include "passes/codegen/fuse/Roots.h"

using namespace mlir;
using namespace oslo;

bool oslo::runsBeside(CollectiveOp op, Target target) {
  if (target != Target::Cuda)
    return false;
  auto isResult = [&](Value operand) {
    return skipReshapes(operand) == op.getResult();
  };
  for (Operation *next = op->getNextNode(); next; next = next->getNextNode()) {
    if (!isa<ReshapeOp>(next) && llvm::any_of(next->getOperands(), isResult))
      return false;
    if (codegen::hidesCollectives(next))
      return true;
  }
  return false;
}

static bool mustWait(Operation &op, exec::CollectiveOp collective) {
  auto withEffects = dyn_cast<MemoryEffectOpInterface>(op);
  return llvm::any_of(op.getOperands(), [&](Value buffer) {
    if (!withEffects || isa<exec::ViewOp>(op))
      return false;
    Value root = exec::getOrigin(buffer).root;
    return root == exec::getOrigin(collective.getDestination()).root ||
           (root == exec::getOrigin(collective.getSource()).root &&
            withEffects.getEffectOnValue<MemoryEffects::Write>(buffer));
  });
}

/// Collectives run in order, so all before such an op are over when it is.
static bool endsCollective(Operation &op) {
  if (auto collective = dyn_cast<exec::CollectiveOp>(op))
    return !collective.getEvent();
  return isa<exec::AwaitOp>(op) &&
         op.getOperand(0).getDefiningOp<exec::CollectiveOp>();
}

void oslo::placeAwaits(exec::RoutineOp routine) {
  Block &body = *routine.getBody();
  // From the last, so that any await in the way is that of a later one.
  auto collectives = llvm::to_vector(body.getOps<exec::CollectiveOp>());
  for (exec::CollectiveOp op : llvm::reverse(collectives)) {
    if (!op.getEvent())
      continue;
    Block::iterator place = std::find_if(
        std::next(op->getIterator()), body.end(), [&](Operation &next) {
          return mustWait(next, op) || endsCollective(next);
        });
    OpBuilder b(&body, place);
    exec::AwaitOp::create(b, op.getLoc(), op.getEvent());
  }
}
