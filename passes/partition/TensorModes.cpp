//===- TensorModes.cpp - What each form of tensor parallelism splits ------===//

#include "passes/partition/Assignments.h"

using namespace mlir;
using namespace oslo;

llvm::Error oslo::assignTensorAxes(Sharding &sharding, ModelOp model,
                                   ArrayRef<DimClass> splits) {
  if (sharding.tensorMode != TensorMode::OneD)
    return llvm::createStringError("only tp_mode=1d is supported yet");
  // A split over one rank still counts, since it may pad.
  if (sharding.mesh.getTp() > 1 || !splits.empty())
    sharding.assignments.push_back(
        {axisBit(Axis::Tensor), llvm::to_vector(splits)});
  return llvm::Error::success();
}
