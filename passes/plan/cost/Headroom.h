//===- Headroom.h - What another trainer holds beyond Oslo ------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_COST_HEADROOM_H
#define OSLO_PASSES_PLAN_COST_HEADROOM_H

#include "passes/plan/problem/Space.h"

namespace oslo {

/// Of a call or of a stage. All is 0 without `--for`.
struct Headroom {
  Space state;
  /// Of a call, `kept` is for one micro-batch.
  int64_t kept = 0, transient = 0;
  /// Whatever the calls are.
  int64_t fixed = 0;

  int64_t getDeviceBytes() const {
    return state.device + kept + transient + fixed;
  }
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_COST_HEADROOM_H
