//===- Sharding.cpp - Which classes lie on which axes ---------------------===//

#include "passes/partition/Sharding.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace oslo;

llvm::Expected<Sharding>
Sharding::create(ModelOp model, const DimClasses &classes, MeshAttr mesh,
                 ArrayRef<ParameterDimAttr> splits, bool sequenceParallel) {
  int64_t batch = model.getBatchSize();
  if (mesh.getShardExtent(batch, mesh.getActive(kBatchAxes)) !=
      mesh.getMicrobatch())
    return llvm::createStringError(llvm::formatv(
        "a batch of {0} does not make the plan's {1} micro-batches of {2} on "
        "each of {3} data-parallel ranks",
        batch, mesh.getMb(), mesh.getMicrobatch(), mesh.getDp()));

  Sharding sharding{classes, mesh, {}, sequenceParallel};
  auto parameters = model.getOps<ParameterOp>();
  for (ParameterDimAttr split : splits) {
    auto found = llvm::find_if(parameters, [&](ParameterOp parameter) {
      return parameter.getName() == split.getParameter() &&
             split.getDim() < parameter.getType().getRank();
    });
    if (found == parameters.end())
      return llvm::createStringError(
          llvm::formatv("the plan splits dimension {0} of '{1}', which the "
                        "model does not have",
                        split.getDim(), split.getParameter()));
    sharding.splits.push_back(classes.get(*found)[split.getDim()]);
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
