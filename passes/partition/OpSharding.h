//===- OpSharding.h - How one op runs on the mesh ---------------*- C++ -*-===//

#ifndef OSLO_PASSES_PARTITION_OPSHARDING_H
#define OSLO_PASSES_PARTITION_OPSHARDING_H

#include "dialects/oslo/OsloOps.h"

namespace oslo {

struct OpSharding {
  explicit OpSharding(ShardableOp op)
      : op(op), rule(op.getShardingRule()), factorAxes(rule.factors.size()),
        partialOperands(op->getNumOperands()) {}

  AxisSet getAxes(int factor) const {
    return factor == ShardingRule::kWhole ? 0 : factorAxes[factor];
  }
  /// Those that split a factor or hold partial sums.
  AxisSet getUsedAxes() const;

  /// Whether some result lacks `factor`.
  bool isReduced(int factor) const;

  LayoutAttr getOperandLayout(unsigned operand) const;
  LayoutAttr getResultLayout(unsigned result) const;

  ShardableOp op;
  ShardingRule rule;
  llvm::SmallVector<AxisSet> factorAxes;
  /// The axes along which each operand goes in as a partial sum.
  llvm::SmallVector<AxisSet> partialOperands;
};

} // namespace oslo

#endif // OSLO_PASSES_PARTITION_OPSHARDING_H
