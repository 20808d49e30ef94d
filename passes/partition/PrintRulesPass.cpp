//===- PrintRulesPass.cpp - Shows what ops say of themselves --------------===//

#include "dialects/oslo/OsloOps.h"
#include "passes/Passes.h"

#include "mlir/IR/Builders.h"

namespace oslo {
#define GEN_PASS_DEF_PRINTRULESPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

namespace {
struct PrintRulesPass : oslo::impl::PrintRulesPassBase<PrintRulesPass> {
  void runOnOperation() override {
    Builder b(&getContext());
    getOperation().walk([&](ShardableOp op) {
      op->setAttr("oslo.rule", b.getStringAttr(op.getShardingRule().str()));
    });
    getOperation().walk([&](CostedOp op) {
      OpCost cost = op.getCost();
      op->setAttr("oslo.bytes", b.getI64IntegerAttr(int64_t(cost.bytes)));
      op->setAttr("oslo.flops", b.getI64IntegerAttr(int64_t(cost.productFlops +
                                                            cost.scalarFlops)));
    });
  }
};
} // namespace
