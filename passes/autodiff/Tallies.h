//===- Tallies.h - Sums that wait for every forward pass --------*- C++ -*-===//
//
// A tally is a `count` port of the loss's segment that is a vector. It has no
// gradient, but may depend on parameters. So the forward passes of all
// micro-batches add it up, and all that reads it runs in the backward passes.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_AUTODIFF_TALLIES_H
#define OSLO_PASSES_AUTODIFF_TALLIES_H

#include "dialects/oslo/Segment.h"

namespace oslo {

inline bool isTally(const Port &port) {
  return port.kind == PortKind::Count &&
         getTensorType(port.value).getRank() > 0;
}

/// Those among the results of `function`, which may be null.
inline llvm::SmallVector<Port> getTallies(mlir::func::FuncOp function) {
  return function ? llvm::filter_to_vector(getResults(function), isTally)
                  : llvm::SmallVector<Port>();
}

} // namespace oslo

#endif // OSLO_PASSES_AUTODIFF_TALLIES_H
