//===- FilledRows.h - Maps that may skip empty rows -------------*- C++ -*-===//
//
// A rank reserves rows for the most tokens that its experts can get. A map on
// them may name the rows that hold one, and then gives anything in the others.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_DIALECTS_OSLO_FILLEDROWS_H
#define OSLO_DIALECTS_OSLO_FILLEDROWS_H

#include "dialects/oslo/TensorBuilder.h"

namespace oslo {

struct FilledRows {
  /// An i32 for each row, negative for an empty one. It is shaped like the
  /// start of the map's result.
  mlir::Value marks;
  /// Of the rows that are expected to be filled.
  double share = 1;
};

/// Makes the marks a last operand that the body does not read.
void limitToFilledRows(MapOp map, FilledRows rows);

/// A map that is limited so, and gives `tensor`.
mlir::Value copyFilledRows(TensorBuilder &b, mlir::Value tensor,
                           FilledRows rows);

/// The only rows that the kernel of `body` has to visit, if all of its results
/// agree on them.
std::optional<FilledRows> findFilledRows(mlir::Block &body);

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_FILLEDROWS_H
