//===- Selections.h - Rows that a mask picks --------------------*- C++ -*-===//
//
// The size of `x[mask]` depends on data, but shapes here are static. So such a
// selection keeps all rows, with a mask of those that exist. Row-wise ops pass
// the mask on, and sums, means and losses end it.
//
// The mask has the leading dimensions of its tensor, and the last of them is
// the one whose size depends on data.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_TOOLS_IMPORT_TORCH_SELECTIONS_H
#define OSLO_TOOLS_IMPORT_TORCH_SELECTIONS_H

#include "tools/import/torch/Table.h"

namespace oslo::torch {

struct Translation {
  Results results;
  /// Null unless the results are selections.
  mlir::Value chosen;
};

/// As `row.translate`, but the arguments or the results may be selections.
Translation translateWithSelections(Call &call, Environment &environment,
                                    const Node &node, const Table::Row &row);

/// The i32 size that depends on data.
mlir::Value countChosen(ArrayBuilder &b, mlir::Value chosen);

/// `input`, with `fill` in the rows that do not exist.
mlir::Value keepChosen(ArrayBuilder &b, mlir::Value input, mlir::Value chosen,
                       double fill = 0);

} // namespace oslo::torch

#endif // OSLO_TOOLS_IMPORT_TORCH_SELECTIONS_H
