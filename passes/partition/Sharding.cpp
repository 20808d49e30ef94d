//===- Sharding.cpp - Which classes lie on which axes ---------------------===//

#include "passes/partition/Sharding.h"

#include "dialects/oslo/Members.h"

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

llvm::Expected<Sharding>
Sharding::create(ModelOp model, const DimClasses &classes, MeshAttr mesh,
                 ArrayRef<ParameterDimAttr> splits, bool sequenceParallel,
                 bool ghostBatches) {
  int64_t batch = model.getBatchSize();
  if (mesh.getShardExtent(batch, mesh.getActive(kBatchAxes)) !=
      mesh.getMicrobatch())
    return llvm::createStringError(llvm::formatv(
        "a batch of {0} does not make the plan's {1} micro-batches of {2} on "
        "each of {3} data-parallel ranks",
        batch, mesh.getMb(), mesh.getMicrobatch(), mesh.getDp()));

  Sharding sharding{classes, mesh, {}, sequenceParallel, ghostBatches};
  for (ParameterDimAttr split : splits) {
    std::optional<DimClass> found = findClass(model, classes, split);
    if (!found)
      return llvm::createStringError(
          llvm::formatv("the plan splits dimension {0} of '{1}', which the "
                        "model does not have",
                        split.getDim(), split.getParameter()));
    sharding.splits.push_back(*found);
  }
  return sharding;
}

LayoutAttr Sharding::getLayout(Value value) const {
  SmallVector<DimClass> dims = classes.get(value);
  SmallVector<AxisSet> axes(dims.size());
  auto place = [&](DimClass dimClass, AxisSet on) {
    for (auto [found, taken] : llvm::zip_equal(dims, axes)) {
      if (found == dimClass && !taken) {
        taken = on;
        return true;
      }
    }
    return false;
  };

  Operation *source = value.getDefiningOp();
  if (!isa<ParameterOp>(source))
    place(classes.getBatch(), getBatchAxes());
  if (!isa<InputOp>(source)) {
    SmallVector<DimClass> wanted(splits);
    if (std::optional<DimClass> sequence = classes.getSequence();
        sequence && sequenceParallel)
      wanted.push_back(*sequence);
    for (DimClass dimClass : wanted)
      if (place(dimClass, getTensorAxis()))
        break;
  }
  return LayoutAttr::get(mesh.getContext(), axes, 0, 0);
}

LayoutAttr Sharding::getGradLayout(Value value) const {
  LayoutAttr layout = getLayout(value);
  AxisSet partial = getBatchAxes();
  if (sequenceParallel && value.getDefiningOp<ParameterOp>())
    partial |= getTensorAxis();
  return LayoutAttr::get(mesh.getContext(), layout.getSplits(),
                         partial & ~layout.getSplitAxes(), 0);
}
