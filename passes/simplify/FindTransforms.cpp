#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace oslo {
#define GEN_PASS_DEF_FINDTRANSFORMSPASS
#include "passes/simplify/Passes.h.inc"
} // namespace oslo

namespace {
struct FindTransformsPass
    : oslo::impl::FindTransformsPassBase<FindTransformsPass> {
  void runOnOperation() override {}
};
} // namespace
