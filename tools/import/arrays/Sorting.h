//===- Sorting.h - The leading elements of short rows -----------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_ARRAYS_SORTING_H
#define OSLO_TOOLS_IMPORT_ARRAYS_SORTING_H

#include "tools/import/arrays/Arrays.h"

namespace oslo {

/// The first `count` elements along `dim` in a stable order, and where they
/// were. Each finds its place by a comparison with all others, which suits the
/// short rows of routers and of hard-example mining.
std::array<mlir::Value, 2> takeSorted(ArrayBuilder &b, mlir::Value input,
                                      int64_t dim, int64_t count,
                                      bool isDescending);

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_ARRAYS_SORTING_H
