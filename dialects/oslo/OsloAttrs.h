//===- OsloAttrs.h - Meshes, layouts and other attributes -------*- C++ -*-===//

#ifndef OSLO_DIALECTS_OSLO_OSLOATTRS_H
#define OSLO_DIALECTS_OSLO_OSLOATTRS_H

#include "dialects/oslo/Optimizer.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"

#include "dialects/oslo/OsloDialect.h.inc"
#include "dialects/oslo/OsloEnums.h.inc"

namespace oslo {

/// Bit `i` stands for `Axis(i)`. Where a dimension is split over several axes,
/// the earlier ones are major.
using AxisSet = uint32_t;

constexpr AxisSet axisBit(Axis axis) {
  return AxisSet{1} << static_cast<unsigned>(axis);
}

inline constexpr unsigned kNumAxes = getMaxEnumValForAxis() + 1;

/// What the pins `dp` and `tp` count.
inline constexpr AxisSet kDataAxes =
    axisBit(Axis::Data) | axisBit(Axis::Expert);
inline constexpr AxisSet kTensorAxes = axisBit(Axis::TensorDepth) |
                                       axisBit(Axis::TensorRow) |
                                       axisBit(Axis::Tensor);
/// The axes that split the samples.
inline constexpr AxisSet kBatchAxes = kDataAxes | axisBit(Axis::Microbatch);
inline constexpr AxisSet kSpatialAxes =
    axisBit(Axis::Depth) | axisBit(Axis::Height) | axisBit(Axis::Width);
/// The axes that cut each sample into tiles.
inline constexpr AxisSet kTileAxes = axisBit(Axis::Context) | kSpatialAxes;
/// The axes along which ranks apply the same weights to different data, unless
/// a weight is split on them. ZeRO and the sums of gradients run over these.
inline constexpr AxisSet kReplicaAxes =
    kDataAxes | kTileAxes | axisBit(Axis::TensorDepth);
/// The ranks of one stage.
inline constexpr AxisSet kStageAxes = kReplicaAxes | kTensorAxes;

/// A size for each axis, which starts as 1.
class AxisSizes {
public:
  AxisSizes(std::initializer_list<std::pair<Axis, int64_t>> given = {}) {
    sizes.fill(1);
    for (auto [axis, size] : given)
      (*this)[axis] = size;
  }

  int64_t &operator[](Axis axis) { return sizes[unsigned(axis)]; }
  int64_t operator[](Axis axis) const { return sizes[unsigned(axis)]; }
  auto operator<=>(const AxisSizes &) const = default;

private:
  std::array<int64_t, kNumAxes> sizes;
};

/// Major to minor.
llvm::SmallVector<Axis> listAxes(AxisSet axes);

/// The fields of a `PlacementAttr`.
struct Placement {
  int64_t stage = 0;
  Remat remat = Remat::None;
  int64_t price = 0;
  bool swap = false;
  int64_t chunk = 0;
  Offload offload = Offload::None;
  bool replay = false;
  int64_t pieces = 1;
  int64_t choice = 0;
};

} // namespace oslo

#define GET_ATTRDEF_CLASSES
#include "dialects/oslo/OsloAttrs.h.inc"

#endif // OSLO_DIALECTS_OSLO_OSLOATTRS_H
