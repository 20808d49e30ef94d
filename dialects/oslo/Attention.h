//===- Attention.h - What attention and its gradient share ------*- C++ -*-===//

#ifndef OSLO_DIALECTS_OSLO_ATTENTION_H
#define OSLO_DIALECTS_OSLO_ATTENTION_H

#include "dialects/oslo/OsloOps.h"

namespace oslo {

/// An `oslo.attention` or an `oslo.attention_grad`, whose first two operands
/// are the query and the key.
struct AttentionForm {
  /// Nothing for any other op.
  static std::optional<AttentionForm> of(mlir::Operation *op);

  /// The dimensions of each tensor: batch, queries, keys, heads, group and
  /// depth, by their first letters.
  llvm::SmallVector<std::string> operands, results;
  bool causal = false;
  /// 0 if it hides no key.
  int64_t window = 0;
  bool masked = false, packed = false;
};

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_ATTENTION_H
