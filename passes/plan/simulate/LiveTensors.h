//===- LiveTensors.h - What a stage holds at its peak -----------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_SIMULATE_LIVETENSORS_H
#define OSLO_PASSES_PLAN_SIMULATE_LIVETENSORS_H

#include "passes/plan/simulate/Occupancy.h"

namespace oslo {

/// Buffers of one name and type that are live together.
struct LiveTensors {
  std::string name;
  Contents contents = Contents::Working;
  /// Of one of them on one rank. Null for flat buffers of many tensors.
  mlir::ShapedType type = {};
  int64_t count = 0, bytes = 0;
};

/// Largest first. The padding that aligns them is left out.
std::vector<LiveTensors> listPeakTensors(exec::StageOp stage,
                                         Occupancy &occupancy);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_SIMULATE_LIVETENSORS_H
