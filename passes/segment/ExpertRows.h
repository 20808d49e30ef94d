//===- ExpertRows.h - The ops between dispatch and combine ------*- C++ -*-===//

#ifndef OSLO_PASSES_SEGMENT_EXPERTROWS_H
#define OSLO_PASSES_SEGMENT_EXPERTROWS_H

#include "dialects/oslo/OsloOps.h"

namespace oslo {

/// `route`, and the ops that take or give its rows. They must be in one
/// segment, since the mesh decides how many rows there are, and in what order.
/// Fails with an error if the result of one of them would show either.
mlir::FailureOr<llvm::DenseSet<mlir::Operation *>> findRowOps(RouteOp route);

} // namespace oslo

#endif // OSLO_PASSES_SEGMENT_EXPERTROWS_H
