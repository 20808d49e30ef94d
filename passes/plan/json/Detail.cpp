//===- Detail.cpp - What only a plan's pictures need ----------------------===//

#include "passes/plan/json/Detail.h"

using namespace mlir;
using namespace oslo;

llvm::json::Object oslo::describeDetail(const Problem &problem,
                                        const Candidate &winner) {
  llvm::json::Object detail;
  return detail;
}
