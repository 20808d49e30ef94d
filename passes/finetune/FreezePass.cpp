#include "passes/Passes.h"

namespace oslo {
#define GEN_PASS_DEF_FREEZEPASS
#include "passes/Passes.h.inc"
} // namespace oslo

namespace {
struct FreezePass : oslo::impl::FreezePassBase<FreezePass> {
  using FreezePassBase::FreezePassBase;

  void runOnOperation() override { signalPassFailure(); }
};
} // namespace
