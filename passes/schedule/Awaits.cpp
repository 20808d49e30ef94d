//===- Awaits.cpp - Collectives that run beside a call's work -------------===//

#include "passes/schedule/Awaits.h"

#include "passes/codegen/Space.h"
#include "passes/codegen/fuse/Roots.h"

using namespace mlir;
using namespace oslo;

bool oslo::runsBeside(CollectiveOp op, Target target) {
  if (target != Target::Cuda)
    return false;
  auto isResult = [&](Value operand) {
    return codegen::skipReshapes(operand) == op.getResult();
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

void oslo::placeAwaits(exec::RoutineOp routine) {
  Block &body = *routine.getBody();
  for (exec::CollectiveOp op : body.getOps<exec::CollectiveOp>()) {
    if (!op.getEvent())
      continue;
    Block::iterator place =
        std::find_if(std::next(op->getIterator()), body.end(),
                     [&](Operation &next) { return mustWait(next, op); });
    OpBuilder b(&body, place);
    exec::AwaitOp::create(b, op.getLoc(), op.getEvent());
  }
}
