//===- Profile.h - What segments cost under a layout ------------*- C++ -*-===//
//
// Costs come from running the real partitioner, splitter, fuser and allocator
// on each distinct segment, so there is no second model of the compiler.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_PLAN_COST_PROFILE_H
#define OSLO_PASSES_PLAN_COST_PROFILE_H

#include "passes/plan/cost/Hardware.h"
#include "passes/plan/cost/Overlap.h"
#include "passes/plan/cost/Reserve.h"
#include "passes/plan/problem/Plan.h"

#include <list>
#include <map>

namespace oslo {

struct CollectiveUse {
  Collective kind;
  AxisSet axes;
  /// Of the large side.
  int64_t bytes;
};

CollectiveUse describeCollective(CollectiveOp op);

/// One call on one micro-batch, forward and backward, for one choice of what
/// is recomputed.
struct Variant {
  OpSet recomputed;
  int64_t pieces = 1;
  PassTime forward, inputGrads, weightGrads;
  /// By `Work`, whether it needs the parameters at hand.
  std::array<bool, 4> readsWeights = {};
  /// Of all three, and of the forward pass.
  StepTime time, forwardTime;
  /// Held between the passes, and at most while one of them runs.
  int64_t keptBytes = 0, transientBytes = 0;
  /// Of `keptBytes`, what policies put on the device and on the host, whether
  /// the call swaps or not.
  int64_t residentBytes = 0, swappedBytes = 0;
  llvm::SmallVector<CollectiveUse> collectives;
  /// What weight gradients read besides what is kept, which waits with them
  /// where a schedule defers them.
  int64_t deferredBytes = 0;
  /// Of `keptBytes`, what the weight gradients read, and what only they do.
  int64_t lateBytes = 0, onlyLateBytes = 0;
  /// Of `transientBytes`, what can lie where swapped tensors did, because only
  /// weight gradients that run first read those.
  int64_t reusedBytes = 0;

  /// Weight gradients may come with `summing` seconds of kernels, which clear
  /// and add up their working copy.
  PassTime getPass(Work work, double summing = 0) const {
    PassTime sums{summing, summing, INFINITY, summing};
    if (work == Work::Backward)
      return sums + inputGrads + weightGrads;
    if (work == Work::Forward)
      return forward;
    return work == Work::InputGrads ? inputGrads : sums + weightGrads;
  }
};

/// A variant, with or without swapping.
struct Option {
  /// Only `remat`, `price`, `choice`, `pieces` and `swap` are set.
  Placement placement;
  const Variant *variant = nullptr;

  /// What waits for the backward pass on the host, and on the device.
  int64_t getHostBytes() const {
    return placement.swap ? variant->keptBytes - variant->residentBytes
                          : variant->swappedBytes;
  }
  int64_t getKeptBytes() const { return variant->keptBytes - getHostBytes(); }
  /// A swapping call holds its own tensors, and its neighbour's on their way.
  int64_t getTransientBytes() const {
    return variant->transientBytes + 2 * getHostBytes() -
           (placement.swap ? std::min(variant->reusedBytes, getHostBytes())
                           : 0);
  }
};

/// The options of each segment.
using Menu = std::vector<std::vector<Option>>;

/// Measures variants as they are asked for, and remembers them.
class Profile {
public:
  static llvm::Expected<std::unique_ptr<Profile>> create(const Problem &problem,
                                                         const Layout &layout);

  /// Reads the fields of `placement` that an option has.
  Option getOption(size_t segment, const Placement &placement);

  /// The seconds of a call's kernels if none runs again to save memory, not
  /// even where a policy asks for that.
  double getPlainSeconds(size_t segment);

  /// What the pins allow: all of it, or only what spends nothing on memory.
  Menu getMenu(const Pins &pins, bool onlyFastest);

  /// Adds the collectives of a stage that has every call.
  void addCommunicators(ReserveBuilder &reserve) const;

  const RematProblem &getRemat(size_t segment) const {
    return segments[segment].remat;
  }

  /// Of an input, a parameter or an edge.
  LayoutAttr getLayout(mlir::Value value) const {
    return sharding.getLayout(value);
  }
  mlir::RankedTensorType getLocalType(mlir::Value value) const {
    return getLayout(value).getLocalType(value.getType(), sharding.mesh);
  }

private:
  struct Segment {
    CallOp call;
    mlir::OwningOpRef<mlir::func::FuncOp> graph;
    RematProblem remat;
    std::list<Variant> variants;
    /// By `remat`, `price`, `choice` and `pieces`.
    std::map<std::tuple<Remat, int64_t, int64_t, int64_t>, const Variant *>
        chosen;
    const Variant *plain = nullptr;
  };

  Profile(const Problem &problem, const Layout &layout, Sharding sharding)
      : problem(problem), sharding(std::move(sharding)),
        hardware(problem, layout) {}

  void addGroups(mlir::func::FuncOp graph);
  const Variant &getVariant(Segment &segment, const Placement &placement);
  const Variant *findVariant(Segment &segment, const Placement &placement);
  const Variant *findVariant(Segment &segment, OpSet recomputed,
                             int64_t pieces);
  void measure(CallOp call, SegmentOp split, Variant &variant) const;
  void offerFront(Segment &segment, std::vector<Placement> &offers);
  void offerPieces(Segment &segment, std::vector<Placement> &offers);

  const Problem &problem;
  Sharding sharding;
  Hardware hardware;
  std::vector<Segment> segments;
  /// The axes of the collectives in calls, and of the sums of gradients.
  llvm::SmallSetVector<std::pair<Collective, AxisSet>, 8> groups;
  /// Of all-reduces of one number.
  llvm::SmallSetVector<AxisSet, 4> scalarGroups;
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_COST_PROFILE_H
