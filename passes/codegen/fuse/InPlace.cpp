//===- InPlace.cpp - Results that take an operand's buffer ----------------===//

#include "passes/codegen/fuse/InPlace.h"

#include "passes/codegen/kernel/Kernel.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

/// Whether a kernel reads each element of `argument` only where it visits it.
static bool isReadInOrder(BlockArgument argument) {
  llvm::SetVector<Value> tensors;
  tensors.insert(argument);
  for (size_t next = 0; next < tensors.size(); ++next) {
    for (OpOperand &use : tensors[next].getUses()) {
      Operation *user = use.getOwner();
      if (isa<ReduceOp, YieldOp>(user))
        continue;
      if (auto map = dyn_cast<MapOp>(user)) {
        Indices indices = map.getParsedIndices();
        if (indices.operands[use.getOperandNumber()] != indices.result)
          return false;
      } else if (!isa<ReshapeOp>(user)) {
        return false;
      }
      tensors.insert(user->getResult(0));
    }
  }
  return true;
}

static bool haveSameElements(Value a, Value b) {
  return getNumElements(a) == getNumElements(b) &&
         getTensorType(a).getElementType() == getTensorType(b).getElementType();
}

static bool isLastUse(OpOperand &use) {
  return !use.get().getDefiningOp<ReshapeOp>() &&
         llvm::all_of(use.get().getUses(), [&](OpOperand &other) {
           return &other == &use ||
                  (!isa<ReshapeOp>(other.getOwner()) &&
                   other.getOwner()->isBeforeInBlock(use.getOwner()));
         });
}

/// The part that stores buffer `position` in its last sweep, or null.
static const Part *findLastStore(const Kernel &kernel, unsigned position) {
  for (const Part &part : kernel.parts)
    if (!part.phases.empty())
      for (Output output : part.phases.back().stores)
        if (part.positions[output.buffer] == position)
          return &part;
  return nullptr;
}

Value oslo::findOperandToOverwrite(Value tensor) {
  tensor = skipReshapes(tensor);
  auto fusion = tensor.getDefiningOp<FusionOp>();
  if (!fusion || !fusion.getOps<ContractOp>().empty())
    return nullptr;
  FailureOr<Kernel> kernel = Kernel::analyze(fusion, "", /*inPlace=*/true);
  if (failed(kernel))
    return nullptr;
  const Part *part =
      findLastStore(*kernel, fusion->getNumOperands() +
                                 cast<OpResult>(tensor).getResultNumber());
  if (!part)
    return nullptr;

  for (BlockArgument argument : part->getBody().getArguments()) {
    unsigned position = part->positions[argument.getArgNumber()];
    OpOperand &use = fusion->getOpOperand(position);
    // Parts run in no order.
    bool isPrivate = kernel->parts.size() == 1 ||
                     fusion.getBody()->getArgument(position).hasOneUse();
    if (haveSameElements(argument, tensor) && isa<OpResult>(use.get()) &&
        isPrivate && isLastUse(use) && isReadInOrder(argument))
      return use.get();
  }
  return nullptr;
}
