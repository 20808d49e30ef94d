//===- Panels.h - Products that take their operands in slices ---*- C++ -*-===//
//
// A looped product gathers one panel of each operand at a time. Whatever is
// computed from a panel carries its range, until sums or a concatenation have
// made the range whole.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_CHECK_PANELS_H
#define OSLO_PASSES_CHECK_PANELS_H

#include "mlir/IR/Operation.h"

namespace oslo {

/// A range of a shard's `extent` positions. That of a whole tensor is empty.
struct Panel {
  explicit operator bool() const { return extent > 0; }
  /// As in "positions 4 to 8 of 16".
  std::string str() const;

  int64_t begin = 0, end = 0, extent = 0;

  bool operator==(const Panel &) const = default;
};

/// Of what `op` computes from both. They must be the same, or, if it `appends`
/// the second to the first, adjacent.
mlir::FailureOr<Panel> joinPanels(mlir::Operation *op, Panel first,
                                  Panel second, bool appends);

/// Reports that `op` takes `panel` for a whole tensor. `use` is a verb phrase.
mlir::LogicalResult refusePanel(mlir::Operation *op, Panel panel,
                                const llvm::Twine &use);

} // namespace oslo

#endif // OSLO_PASSES_CHECK_PANELS_H
