//===- Space.h - What one kernel iterates over ------------------*- C++ -*-===//
//
// The contract between the fuser and the emitters. Both see a tensor as its
// row-major elements, so reshapes cost nothing and are looked through.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_CODEGEN_KERNEL_SPACE_H
#define OSLO_PASSES_CODEGEN_KERNEL_SPACE_H

#include "dialects/oslo/OsloOps.h"

namespace oslo::codegen {

inline int64_t getNumElements(mlir::Value tensor) {
  return getTensorType(tensor).getNumElements();
}

/// The letters of `term` whose extent in `tensor` is above one.
std::string dropUnitIndices(llvm::StringRef term, mlir::Value tensor);

/// A tensor seen as [outer, extent, inner].
struct Sections {
  /// Around dimensions [begin, end).
  static Sections around(mlir::Value tensor, int64_t begin, int64_t end);
  static Sections around(mlir::Value tensor, int64_t dim) {
    return around(tensor, dim, dim + 1);
  }

  int64_t outer = 1, extent = 1, inner = 1;
};

/// The input of `op` around its reduced dimensions, if those are adjacent. With
/// an `inner` of one it reduces rows, and otherwise columns.
std::optional<Sections> getReducedSections(ReduceOp op);

/// Whether `tensor` is the result of a reduction of that kind.
bool isRowReduction(mlir::Value tensor);
bool isColumnReduction(mlir::Value tensor);

/// On CUDA, a longer row that is reduced takes a whole block of threads, whose
/// size then follows from its length.
inline constexpr int64_t kMaxWarpColumns = 1024;

/// A kernel visits the elements of a [groups, groupRows, columns] array. It may
/// reduce each row, and use the outcome in that row. It may reduce the columns
/// of each group, but only stores that outcome.
struct Space {
  int64_t getRows() const { return size / columns; }
  int64_t getGroups() const { return getRows() / groupRows; }

  int64_t size = 1, groupRows = 1, columns = 1;
  bool reducesRows = false, reducesColumns = false;
};

/// The space in which all of `values` can be computed, if there is one. Each
/// must be a reduction of it, or have an element for each of its elements or
/// for each of its reduced rows.
std::optional<Space> findSpace(llvm::ArrayRef<mlir::Value> values);

} // namespace oslo::codegen

#endif // OSLO_PASSES_CODEGEN_KERNEL_SPACE_H
