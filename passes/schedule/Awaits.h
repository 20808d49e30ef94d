//===- Awaits.h - Collectives that run beside a call's work -----*- C++ -*-===//
//
// A collective starts where it is written, and is never moved. So a strategy
// that writes the next block's before the product on this one has it hidden,
// and decides how many blocks are in memory at once.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_SCHEDULE_AWAITS_H
#define OSLO_PASSES_SCHEDULE_AWAITS_H

#include "dialects/exec/ExecOps.h"
#include "dialects/oslo/OsloOps.h"

namespace oslo {

/// Whether a product or attention lies between `op` and its first reader. Less
/// work is not worth keeping the source alive for, and CPU ranks compute
/// nothing while they communicate.
bool runsBeside(CollectiveOp op, Target target);

/// Awaits each collective that gives an event as late as its buffers allow, but
/// no later than the next one. That costs no time, and frees its source.
void placeAwaits(exec::RoutineOp routine);

} // namespace oslo

#endif // OSLO_PASSES_SCHEDULE_AWAITS_H
