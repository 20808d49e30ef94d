//===- Averaged.h - Computing with the weights' moving average --*- C++ -*-===//

#ifndef OSLO_RUNTIME_STATE_AVERAGED_H
#define OSLO_RUNTIME_STATE_AVERAGED_H

#include "runtime/execute/Rank.h"

#include <functional>

namespace oslo::runtime {

/// Runs `work`, which may run forward-only programs, with the average in place
/// of the weights. Then every bit is as before, unless `work` threw. The
/// elements pass through ordinary memory, a few at a time.
void withAveragedWeights(const Rank &rank, const std::function<void()> &work);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_STATE_AVERAGED_H
