//===- InitialWeights.cpp - How a parameter starts, by its use ------------===//

#include "tools/import/InitialWeights.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cmath>

using namespace mlir;
using namespace oslo;

constexpr Distribution kSmall{0, 0.02};

static Distribution forFanIn(int64_t count) {
  return {0, 1 / std::sqrt(3 * static_cast<double>(count))};
}

static int64_t countSummed(ContractOp contract) {
  Indices indices = contract.getParsedIndices();
  int64_t count = 1;
  for (auto [index, extent] : llvm::zip_equal(
           indices.operands[0], contract.getLhs().getType().getShape()))
    count *= indices.result.contains(index) ? 1 : extent;
  return count;
}

static bool onlyMoves(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  return map ? isa<BlockArgument>(map.getYielded())
             : isa<ReshapeOp, SliceOp, ConcatOp>(op);
}

static OpOperand *getFirstUse(Value value) {
  OpOperand *first = nullptr;
  for (OpOperand &use : value.getUses())
    if (!first || use.getOwner()->isBeforeInBlock(first->getOwner()))
      first = &use;
  return first;
}

Distribution oslo::chooseDistribution(ParameterOp parameter) {
  OpOperand *use = getFirstUse(parameter);
  while (use && onlyMoves(use->getOwner()))
    use = getFirstUse(use->getOwner()->getResult(0));
  if (!use)
    return {};
  Operation *user = use->getOwner();
  if (auto contract = dyn_cast<ContractOp>(user))
    return forFanIn(countSummed(contract));
  if (isa<ConvolutionOp>(user))
    return forFanIn(
        llvm::product_of(getTensorType(use->get()).getShape().drop_front()));
  if (isa<NormOp>(user))
    return {use->getOperandNumber() == 1 ? 1.0 : 0.0};

  auto map = dyn_cast<MapOp>(user);
  ArrayRef<int64_t> shape = parameter.getType().getShape();
  if (!map || llvm::count(shape, 1) + 1 < std::ssize(shape))
    return kSmall;
  Value element = map.getBody()->getArgument(use->getOperandNumber());
  bool scales = llvm::any_of(element.getUsers(),
                             llvm::IsaPred<arith::MulFOp, arith::DivFOp>);
  return {scales ? 1.0 : 0.0};
}
