//===- Sharding.cpp - Which classes lie on which axes ---------------------===//

#include "passes/partition/Sharding.h"

#include "dialects/oslo/Members.h"
#include "passes/partition/Assignments.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace oslo;

/// A split may name a member of a stack, which lacks its first dimension.
static std::optional<DimClass>
findClass(ModelOp model, const DimClasses &classes, ParameterDimAttr split) {
  for (ParameterOp parameter : model.getOps<ParameterOp>()) {
    bool isMember =
        llvm::any_of(getMembers(parameter), [&](const Member &member) {
          return member.name == split.getParameter();
        });
    int64_t dim = int64_t(split.getDim()) + isMember;
    if ((isMember || parameter.getName() == split.getParameter()) &&
        dim < parameter.getType().getRank())
      return classes.get(parameter)[dim];
  }
  return std::nullopt;
}

llvm::Expected<Sharding> Sharding::create(ModelOp model,
                                          const DimClasses &classes,
                                          const Partitioning &choices) {
  SmallVector<DimClass> splits;
  for (ParameterDimAttr split : choices.splits) {
    std::optional<DimClass> found = findClass(model, classes, split);
    if (!found)
      return llvm::createStringError(
          llvm::formatv("the plan splits dimension {0} of '{1}', which the "
                        "model does not have",
                        split.getDim(), split.getParameter()));
    splits.push_back(*found);
  }

  Sharding sharding{choices, classes};
  if (AxisSet axes =
          choices.mesh.getActive(kBatchAxes & ~axisBit(Axis::Expert)))
    sharding.assignments.push_back({axes, {classes.getBatch()}});
  for (auto assign : {assignExperts, assignContext, assignTiles})
    if (llvm::Error error = assign(sharding, model))
      return error;
  assignTables(sharding, model);
  if (llvm::Error error = assignTensorAxes(sharding, model, splits))
    return error;
  return sharding;
}

AxisSet Sharding::getSummedAxes() const {
  return mesh.getActive(kReplicaAxes | kBatchAxes);
}

/// Those along which `value` may be split. Tokens and labels are small, and
/// whole rows of them can be shifted without asking a neighbour.
static AxisSet getAllowedAxes(Value value) {
  if (!value.getDefiningOp<InputOp>())
    return ~AxisSet{0};
  return ~(kTensorAxes | (isFloatTensor(value) ? 0 : axisBit(Axis::Context)));
}

bool oslo::isBeside(ArrayRef<AxisSet> splits, size_t dim, AxisSet beside) {
  return !beside || llvm::any_of(llvm::enumerate(splits), [&](auto other) {
    return other.index() != dim && (other.value() & beside);
  });
}

LayoutAttr Sharding::getLayout(Value value) const {
  // A follower takes its parameters as its leader stores them.
  if (auto parameter = value.getDefiningOp<ParameterOp>();
      parameter && parameter.getLayoutAttr() &&
      parameter.getParentOp().isForwardOnly())
    return parameter.getLayoutAttr();
  SmallVector<DimClass> dims = classes.get(value);
  SmallVector<AxisSet> splits(dims.size());
  AxisSet unused = getAllowedAxes(value);
  auto place = [&](DimClass dimClass, AxisSet axes, AxisSet beside = 0) {
    if (dimClass == classes.getBatch() && value.getDefiningOp<ParameterOp>())
      return;
    for (auto [dim, found] : llvm::enumerate(dims)) {
      if (found == dimClass && !(axes & ~unused) &&
          isBeside(splits, dim, beside)) {
        splits[dim] |= axes;
        unused &= ~axes;
      }
    }
  };
  for (const Assignment &assignment : assignments)
    for (DimClass dimClass : assignment.classes)
      place(dimClass, assignment.axes, assignment.beside);
  if (std::optional<DimClass> sequence = classes.getSequence();
      sequence && sequenceParallel && tensorMode == TensorMode::OneD)
    place(*sequence, axisBit(Axis::Tensor));
  return LayoutAttr::get(mesh.getContext(), splits, 0, 0);
}

LayoutAttr Sharding::getGradLayout(Value value) const {
  LayoutAttr layout = getLayout(value);
  bool isParameter = value.getDefiningOp<ParameterOp>();
  AxisSet partial = getSummedAxes();
  if (!isParameter && classes.hasSamples(value))
    partial &= kBatchAxes;
  if (isParameter && (sequenceParallel || tensorMode != TensorMode::OneD))
    partial |= mesh.getActive(kTensorAxes);
  return LayoutAttr::get(mesh.getContext(), layout.getSplits(),
                         partial & ~layout.getSplitAxes(), 0);
}
