//===- Check.cpp - The pass that runs every proof -------------------------===//

#include "passes/check/Check.h"

#include "passes/Passes.h"

namespace oslo {
#define GEN_PASS_DEF_CHECKPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

namespace {
struct CheckPass : oslo::impl::CheckPassBase<CheckPass> {
  void runOnOperation() override {
    if (failed(checkSharing(getOperation())))
      return signalPassFailure();
    for (auto program : getOperation().getOps<exec::ProgramOp>())
      if (failed(checkCommunication(program)) ||
          failed(checkAccesses(program)) || failed(checkOverlap(program)) ||
          failed(checkShardings(program)))
        return signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
