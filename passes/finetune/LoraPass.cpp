#include "passes/Passes.h"

namespace oslo {
#define GEN_PASS_DEF_LORAPASS
#include "passes/Passes.h.inc"
} // namespace oslo

namespace {
struct LoraPass : oslo::impl::LoraPassBase<LoraPass> {
  using LoraPassBase::LoraPassBase;

  void runOnOperation() override { signalPassFailure(); }
};
} // namespace
