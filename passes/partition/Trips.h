//===- Trips.h - All-to-alls that a later one undoes ------------*- C++ -*-===//

#ifndef OSLO_PASSES_PARTITION_TRIPS_H
#define OSLO_PASSES_PARTITION_TRIPS_H

#include "dialects/oslo/OsloOps.h"
#include "passes/check/Claims.h"

namespace oslo {

/// Tells the checker that the all-to-all between `given` and `received`, if
/// there is one, is a leg of a round trip. Gives `received`.
inline mlir::Value claimTrip(mlir::Value given, mlir::Value received) {
  for (mlir::Value value = received; value != given;) {
    mlir::Operation *op = value.getDefiningOp();
    if (mlir::isa<CollectiveOp>(op)) {
      op->setAttr(kTripAttr, mlir::UnitAttr::get(op->getContext()));
      break;
    }
    value = op->getOperand(0);
  }
  return received;
}

} // namespace oslo

#endif // OSLO_PASSES_PARTITION_TRIPS_H
