//===- Tiles.cpp - What spatial parallelism splits ------------------------===//

#include "passes/partition/Assignments.h"

using namespace mlir;
using namespace oslo;

llvm::Error oslo::assignTiles(Sharding &sharding, ModelOp model) {
  if (sharding.mesh.getActive(kSpatialAxes))
    return llvm::createStringError("d, h and w are not supported yet");
  return llvm::Error::success();
}
