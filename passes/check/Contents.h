//===- Contents.h - How the ranks' copies of a tensor relate ----*- C++ -*-===//
//
// Buffers have no layout, so the checker infers one. Some tensors can be read
// in several ways: zeros are replicated, but are a fine partial sum too. All
// the readings are kept, and an op is wrong if none of them suits it.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_CHECK_CONTENTS_H
#define OSLO_PASSES_CHECK_CONTENTS_H

#include "passes/check/Deals.h"
#include "passes/check/Panels.h"

#include "llvm/ADT/SmallBitVector.h"

#include <array>

namespace oslo {

/// The ways to read a tensor along one mesh axis.
struct Readings {
  static constexpr int64_t kNotSplit = 0, kAnywhere = -1;

  /// Certainly equal on all ranks.
  bool same = false;
  bool partialSum = false, partialMax = false;
  /// May be split on a dimension of local extent 1. Such a dimension comes and
  /// goes without an op, and so does a sum over it, so a thin tensor has every
  /// reading but `same`.
  bool thin = false;
  /// Positions, moved by a multiple of the rank's coordinate.
  bool shifted = false;
  /// Joined from halos that are not in the order of their ranks.
  bool isTorn = false;
  /// Of a halo: how many ranks further it comes from, or `kAnywhere`.
  int32_t haloDistance = 0;
  /// The product of the extents before the split dimension, which no reshape
  /// changes. It is the `blocks` of an all-gather that would undo the split.
  int64_t split = kNotSplit;
  /// The op that made it replicated, split or partial.
  mlir::Operation *origin = nullptr;

  static Readings getThin();

  bool isEmpty() const { return !same && !isPartial() && !split && !shifted; }
  bool isPartial() const { return partialSum || partialMax; }
  bool isOnlyPartial() const { return isPartial() && !same && !split; }
  bool hasKnownSplit() const { return split > 0; }
  /// Whether it is a piece of one rank's tile, and that rank is known.
  bool isTile() const { return !same && haloDistance != kAnywhere; }

  /// Adds the readings of `other`.
  void allow(const Readings &other);
  /// Of the sum of two tensors, or of one that is made of both.
  Readings combine(const Readings &other) const;
  /// Completes "it is ...".
  llvm::StringRef describe() const;

  bool operator==(const Readings &) const = default;
};

/// A dimension, by the product of the extents before it and its own extent.
struct Dimension {
  static Dimension of(llvm::ArrayRef<int64_t> shape, int64_t dim) {
    return {llvm::product_of(shape.take_front(dim)), shape[dim]};
  }

  /// Whether `readings` may be split on this.
  bool holds(const Readings &readings) const {
    return readings.split == Readings::kAnywhere ||
           (readings.split >= before && readings.split < before * extent);
  }

  int64_t before, extent;
};

/// How a tensor is split under a deal that a permute has made.
struct Visitor {
  Deal deal;
  Readings readings;

  bool operator==(const Visitor &) const = default;
};

/// A sum over the block that each rank has under `deal`.
struct Term {
  Deal deal;
  /// Null for one that the model leaves out, such as keys beyond a window.
  mlir::Operation *op;

  bool operator==(const Term &) const = default;
};

/// What an unfinished sum over the blocks of a ring has so far.
struct Terms {
  llvm::SmallVector<Term, 0> list;
  /// Whether they are results of attention, which no plain sum merges.
  bool areSoftmaxes = false;

  bool operator==(const Terms &) const = default;
};

/// What is known of some bytes on all the ranks of a stage.
struct Contents {
  /// Of one of `Ranks::getAxes`.
  Readings &operator[](Axis axis) { return axes[getSlot(axis)]; }
  const Readings &operator[](Axis axis) const { return axes[getSlot(axis)]; }
  int getSlot(Axis axis) const {
    return llvm::popcount(active & (axisBit(axis) - 1));
  }

  /// Replicated, if it has no such visitor.
  Readings getVisitor(Deal deal) const;
  void setVisitor(Deal deal, const Readings &readings);

  /// Those of the axes and of the visitors.
  void forEachReadings(llvm::function_ref<void(Readings &)> visit);

  /// For when it is seen as part of a larger tensor, or in parts.
  void forgetWhereSplit();

  /// Takes note that it is computed from `other`.
  void dependOn(const Contents &other) {
    stages &= other.stages;
    meetings |= other.meetings;
    isFixed &= other.isFixed;
    hasSamples |= other.hasSamples;
    awayAxes |= other.awayAxes;
  }

  AxisSet active = 0;
  /// One for each of `active`. With visitors or terms, the ranks differ even
  /// where these say `same`.
  llvm::SmallVector<Readings, 3> axes;
  /// By deal.
  llvm::SmallVector<Visitor, 0> visitors;
  Terms terms;
  Panel panel;
  /// The stages that have all that it is computed from; none for a value that
  /// is its stage's own.
  llvm::SmallBitVector stages;
  /// The nearest collectives over `pp` that it is computed from.
  llvm::SmallBitVector meetings;
  bool isZero = false;
  /// Whether it depends on no input and no parameter.
  bool isFixed = false;
  /// Whether it depends on an input.
  bool hasSamples = false;
  /// Along which its tokens have left their ranks, and have yet to come back.
  AxisSet awayAxes = 0;

  bool operator==(const Contents &) const = default;
};

/// The mesh, as the proof of the shardings sees it.
class Ranks {
public:
  explicit Ranks(exec::ProgramOp program);

  /// The axes of more than one rank within a stage.
  llvm::SmallVector<Axis> getAxes(AxisSet among = ~AxisSet{0}) const;
  bool hasThinSplits(Axis axis) const { return thinAxes & axisBit(axis); }
  /// Whether it is `dp`, or cuts tiles and no parameter.
  bool splitsOnlySamples(Axis axis) const { return sampleAxes & axisBit(axis); }
  /// The axis that speaks for `deal` in claims.
  Axis getHome(Deal deal) const { return listAxes(deals.getHome(deal)).back(); }

  /// Of a tensor that is split after `before` elements, into shards of
  /// `extent`, if that is known.
  Readings getSplit(Axis axis, int64_t before,
                    std::optional<int64_t> extent = std::nullopt) const;
  Contents getConstant() const;
  Contents getZeros() const;
  /// Of the shard of an `exec.input` or an `exec.parameter`.
  Contents getShard(mlir::Operation *binding, mlir::Type global,
                    LayoutAttr layout) const;

  /// Of the sum of two tensors, or of one that is made of both.
  mlir::FailureOr<Contents> combine(mlir::Operation *op, const Contents &a,
                                    const Contents &b) const;

  MeshAttr mesh;
  /// Grows as the proof meets new ones.
  mutable Deals deals;

private:
  AxisSet activeAxes, claimedAxes = 0, thinAxes = 0;
  AxisSet sampleAxes = axisBit(Axis::Data) | kTileAxes;
};

/// Starts an error that says which routine or stage `op` is in, since the ops
/// of a built-in model have no location.
mlir::InFlightDiagnostic emitErrorIn(mlir::Operation *op);

void noteOrigin(mlir::InFlightDiagnostic &error, const Readings &readings);

/// Checks that the tokens of all `operands` of `what` are away, or of none.
mlir::LogicalResult checkTrips(mlir::Operation *op, llvm::StringRef what,
                               llvm::ArrayRef<Contents> operands);

/// Reports that `op` cannot run `what` on `operands`.
mlir::LogicalResult refuseOperands(mlir::Operation *op, llvm::StringRef what,
                                   Axis axis,
                                   llvm::ArrayRef<Readings> operands);

} // namespace oslo

#endif // OSLO_PASSES_CHECK_CONTENTS_H
