//===- Remat.h - What to keep and what to recompute -------------*- C++ -*-===//

#ifndef OSLO_PASSES_MEMORY_REMAT_H
#define OSLO_PASSES_MEMORY_REMAT_H

#include "passes/memory/Slices.h"

namespace oslo {

/// Turns time into bytes of memory traffic; see `oslo.plan`.
struct ExchangeRates {
  double flopsPerByte = 1;
  double linkCost = 1;
};

/// The forward ops of `graph`, the partitioned graph of `call`, that the
/// backward pass runs again. The choice is exact: a minimum cut of the cost of
/// recomputing plus the placement's price for each byte kept.
///
/// Even under `Remat::None`, elementwise ops are run again where that moves
/// less memory than keeping their results would.
OpSet chooseRecomputed(mlir::func::FuncOp graph, CallOp call,
                       PlacementAttr placement, ExchangeRates rates);

} // namespace oslo

#endif // OSLO_PASSES_MEMORY_REMAT_H
