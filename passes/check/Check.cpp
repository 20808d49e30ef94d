//===- Check.cpp - The pass that runs every proof -------------------------===//

#include "passes/check/Check.h"

#include "dialects/exec/Programs.h"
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
    auto programs = exec::getPrograms(getOperation(), exec::Offsets::Either);
    if (failed(programs) || failed(checkSharing(getOperation())))
      return signalPassFailure();
    for (exec::ProgramOp program : *programs)
      if (failed(checkCommunication(program)) ||
          failed(checkAccesses(program)) || failed(checkOverlap(program)) ||
          failed(checkShardings(program)))
        return signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
