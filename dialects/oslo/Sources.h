//===- Sources.h - Where the ranks of a permute get from --------*- C++ -*-===//

#ifndef OSLO_DIALECTS_OSLO_SOURCES_H
#define OSLO_DIALECTS_OSLO_SOURCES_H

#include "dialects/oslo/OsloAttrs.h"

#include "llvm/ADT/Sequence.h"

namespace oslo {

/// For the collective op of either dialect.
template <typename Op> mlir::LogicalResult verifySources(Op op) {
  std::optional<llvm::ArrayRef<int64_t>> sources = op.getSources();
  if (sources.has_value() != (op.getKind() == Collective::Permute))
    return op.emitOpError() << "wanted sources if and only if it is a permute";
  if (sources && !std::is_permutation(sources->begin(), sources->end(),
                                      llvm::seq(std::ssize(*sources)).begin()))
    return op.emitOpError() << "has the sources [" << *sources
                            << "], wanted each rank of its group once";
  return mlir::success();
}

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_SOURCES_H
