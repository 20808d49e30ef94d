//===- Contents.h - How the ranks' copies of a tensor relate ----*- C++ -*-===//
//
// Buffers have no layout, so the checker infers one. Some tensors can be read
// in several ways: zeros are replicated, but are a fine partial sum too. All
// the readings are kept, and an op is wrong if none of them suits it.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_CHECK_CONTENTS_H
#define OSLO_PASSES_CHECK_CONTENTS_H

#include "dialects/exec/ExecOps.h"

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

  /// Adds the readings of `other`.
  void allow(const Readings &other);
  /// Of the sum of two tensors, or of one that is made of both.
  Readings combine(const Readings &other) const;
  /// Completes "it is ...".
  llvm::StringRef describe() const;

  bool operator==(const Readings &) const = default;
};

/// What is known of some bytes on all the ranks of a stage.
struct Contents {
  Readings &operator[](Axis axis) { return axes[unsigned(axis)]; }
  const Readings &operator[](Axis axis) const { return axes[unsigned(axis)]; }

  /// For when it is seen as part of a larger tensor, or in parts.
  void forgetWhereSplit() {
    for (Readings &readings : axes)
      if (readings.split)
        readings.split = Readings::kAnywhere;
  }

  /// Takes note that it is computed from `other`.
  void dependOn(const Contents &other) {
    stages &= other.stages;
    meetings |= other.meetings;
  }

  std::vector<Readings> axes = std::vector<Readings>(kNumAxes);
  /// The stages that have all that it is computed from; none for a value that
  /// is its stage's own.
  llvm::SmallBitVector stages;
  /// The nearest collectives over `pp` that it is computed from.
  llvm::SmallBitVector meetings;
  bool isZero = false;

  bool operator==(const Contents &) const = default;
};

/// The mesh, as the proof of the shardings sees it.
class Ranks {
public:
  explicit Ranks(exec::ProgramOp program);

  /// The axes of more than one rank within a stage.
  llvm::SmallVector<Axis> getAxes(AxisSet among = ~AxisSet{0}) const;
  bool hasThinSplits(Axis axis) const { return thinAxes & axisBit(axis); }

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

private:
  AxisSet claimedAxes = 0, thinAxes = 0;
};

/// Starts an error that says which routine or stage `op` is in, since the ops
/// of a built-in model have no location.
mlir::InFlightDiagnostic emitErrorIn(mlir::Operation *op);

void noteOrigin(mlir::InFlightDiagnostic &error, const Readings &readings);

/// Reports that `op` cannot run `what` on `operands`.
mlir::LogicalResult refuseOperands(mlir::Operation *op, llvm::StringRef what,
                                   Axis axis,
                                   llvm::ArrayRef<Readings> operands);

} // namespace oslo

#endif // OSLO_PASSES_CHECK_CONTENTS_H
