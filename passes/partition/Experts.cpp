//===- Experts.cpp - What expert parallelism splits -----------------------===//

#include "passes/partition/Assignments.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace oslo;

llvm::Error oslo::assignExperts(Sharding &sharding, ModelOp model) {
  int64_t ranks = sharding.mesh.getEp();
  if (ranks == 1)
    return llvm::Error::success();
  SetVector<DimClass> split;
  for (CallOp call : getDistinctCalls(model)) {
    for (RouteOp route :
         getFunction(getSegment(call), Phase::Graph).getOps<RouteOp>()) {
      if (route.getExperts() < ranks)
        return llvm::createStringError(
            llvm::formatv("ep={0} is more than the {1} experts of a layer; "
                          "lower it, and let tp split each expert",
                          ranks, route.getExperts()));
      split.insert(sharding.classes.get(route.getGroups())[1]);
    }
  }
  if (split.empty())
    return llvm::createStringError(
        "ep splits experts, but this model has none; drop ep, or turn its MLPs "
        "into experts with --experts");
  split.insert(sharding.classes.getBatch());
  sharding.assignments.push_back(
      {axisBit(Axis::Expert), llvm::to_vector(split)});
  return llvm::Error::success();
}
