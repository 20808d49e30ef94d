//===- Experts.cpp - What expert parallelism splits -----------------------===//

#include "passes/partition/Assignments.h"

using namespace mlir;
using namespace oslo;

llvm::Error oslo::assignExperts(Sharding &sharding, ModelOp model) {
  if (sharding.mesh.getEp() > 1)
    sharding.assignments.push_back(
        {axisBit(Axis::Expert), {sharding.classes.getBatch()}});
  return llvm::Error::success();
}
