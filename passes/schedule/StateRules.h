//===- StateRules.h - Where a parameter's state lives -----------*- C++ -*-===//
//
// ZeRO and offloading are one thing: state is stored in a form that calls
// cannot use, cut over replicas or on the host, and they get a working copy.
// The scheduler builds by these rules, and the planner counts by them.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_SCHEDULE_STATERULES_H
#define OSLO_PASSES_SCHEDULE_STATERULES_H

#include "dialects/oslo/OsloAttrs.h"

namespace oslo {

/// How long a working copy lives.
enum class WorkingCopy : uint8_t { None, PerStep, PerCall };

/// What is held for a whole step.
struct StateBytes {
  int64_t device = 0, host = 0;
};

struct StateRules {
  int64_t zero = 0;
  /// How many ranks apply the same weights to different data.
  int64_t replicas = 1;
  Offload offload = Offload::None;
  Optimizer optimizer = {};
  /// The bytes of one element in the compute type.
  int64_t width = 4;
  ParameterRole role = ParameterRole::Trained;

  bool isTrained() const { return role == ParameterRole::Trained; }
  /// A buffer's changes are summed as gradients are.
  bool hasSums() const { return role != ParameterRole::Frozen; }
  /// The f32 buffers of optimizer state, and the weights' average.
  int64_t getNumMoments() const {
    return isTrained() ? optimizer.getNumStates() : 0;
  }

  /// A rank stores one of this many parts of the weights, the master copy, the
  /// moments and the summed gradients. Below ZeRO 3 it computes with whole
  /// weights anyway, so there only an optimizer's state is worth cutting.
  int64_t getNumShares() const {
    return zero >= (isTrained() ? 1 : 3) ? replicas : 1;
  }
  bool isSpread() const { return getNumShares() > 1; }
  /// In f32, the weights are their own master copy.
  bool hasMasterCopy() const { return isTrained() && width != 4; }

  bool hasMomentsOnHost() const { return offload >= Offload::Optimizer; }
  bool hasSumsOnHost() const {
    return hasSums() && offload >= Offload::Gradients;
  }
  bool hasWeightsOnHost() const { return offload >= Offload::Weights; }

  WorkingCopy getWeightCopy() const {
    return getCopy(hasWeightsOnHost(), /*perCallFrom=*/3);
  }
  WorkingCopy getGradCopy() const {
    return hasSums() ? getCopy(hasSumsOnHost(), /*perCallFrom=*/2)
                     : WorkingCopy::None;
  }

  /// For parameters of which a rank computes with `elements`.
  StateBytes getBytes(int64_t elements) const;

  /// The most that working copies add while a call runs backward, if it and its
  /// neighbours have parameters of `elements` each.
  int64_t getWorkingBytes(int64_t elements) const;

  /// What the update adds while it streams offloaded state, if the largest
  /// call has parameters of `elements`. No activation is live then.
  int64_t getUpdateBytes(int64_t elements) const;

  /// How many stored elements the update streams at a time.
  int64_t getSliceElements(int64_t elements) const;

private:
  WorkingCopy getCopy(bool isOnHost, int64_t perCallFrom) const {
    if (isOnHost || (isSpread() && zero >= perCallFrom))
      return WorkingCopy::PerCall;
    return isSpread() ? WorkingCopy::PerStep : WorkingCopy::None;
  }
};

/// The axes of the replicas of a parameter that lies as in `layout`.
inline AxisSet getReplicaAxes(LayoutAttr layout, MeshAttr mesh) {
  return mesh.getActive(kReplicaAxes & ~layout.getSplitAxes());
}

/// A multiple of this many elements keeps 16-bit buffers aligned.
inline constexpr int64_t kAlignedElements = 128;

/// Large enough for a collective to reach the link's bandwidth, and small
/// enough to start early in the backward pass.
inline constexpr int64_t kBucketElements = int64_t{1} << 23;

/// Under `swap`, an edge waits on the host if at least this many calls lie
/// between its ends.
inline constexpr int64_t kLongEdgeCalls = 3;

} // namespace oslo

#endif // OSLO_PASSES_SCHEDULE_STATERULES_H
