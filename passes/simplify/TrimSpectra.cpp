#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace oslo {
#define GEN_PASS_DEF_TRIMSPECTRAPASS
#include "passes/simplify/Passes.h.inc"
} // namespace oslo

namespace {
struct TrimSpectraPass : oslo::impl::TrimSpectraPassBase<TrimSpectraPass> {
  void runOnOperation() override {}
};
} // namespace
