//===- Grouping.h - Which roots share a kernel ------------------*- C++ -*-===//

#ifndef OSLO_PASSES_CODEGEN_FUSE_GROUPING_H
#define OSLO_PASSES_CODEGEN_FUSE_GROUPING_H

#include "passes/codegen/fuse/Roots.h"

namespace oslo::codegen {

/// The roots of one kernel, or one op that is not fusible.
using Group = llvm::SmallVector<const Root *>;

/// The groups are in an order in which they can run, close to that of `roots`.
std::vector<Group> groupRoots(llvm::ArrayRef<Root> roots);

} // namespace oslo::codegen

#endif // OSLO_PASSES_CODEGEN_FUSE_GROUPING_H
