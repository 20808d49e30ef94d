//===- Tiles.cpp - Halos, and the windows that read them ------------------===//

#include "passes/check/Tiles.h"

#include "passes/check/Visits.h"

using namespace mlir;
using namespace oslo;

Contents oslo::inferHalo(exec::CollectiveOp op, const Ranks &ranks,
                         Contents source) {
  SmallVector<Axis> axes = ranks.getAxes(op.getAxes().getValue());
  std::optional<int64_t> rotation =
      axes.size() == 1 ? getRotation(op) : std::nullopt;
  for (Axis axis : axes) {
    int32_t &distance = source[axis].haloDistance;
    if (!source[axis].same && distance != Readings::kAnywhere)
      distance =
          int32_t(rotation ? (distance + *rotation) % ranks.mesh.getSize(axis)
                           : Readings::kAnywhere);
  }
  return source;
}

void oslo::joinHalos(ConcatOp op, const Ranks &ranks, ArrayRef<Contents> pieces,
                     Contents &result) {
  Dimension dim = Dimension::of(op.getType().getShape(), op.getDim());
  for (Axis axis : ranks.getAxes()) {
    Readings &readings = result[axis];
    if (!readings.hasKnownSplit() || !dim.holds(readings))
      continue;
    auto isTorn = [&](const Contents &first, const Contents &second) {
      int32_t from = first[axis].haloDistance, to = second[axis].haloDistance;
      return first[axis].isTile() && second[axis].isTile() &&
             llvm::mod(to - from, ranks.mesh.getSize(axis)) > 1;
    };
    readings.haloDistance = 0;
    readings.isTorn = llvm::adjacent_find(pieces, isTorn) != pieces.end();
  }
}

AxisSet oslo::getAxesPickedWithin(const Ranks &ranks,
                                  const Contents &positions) {
  if (!positions.isFixed)
    return 0;
  AxisSet same = 0, differ = 0;
  for (Axis axis : ranks.getAxes())
    (positions[axis].same ? same : differ) |= axisBit(axis);
  return kTileAxes | (differ ? same : 0);
}

LogicalResult oslo::checkHalos(Operation *op, const Ranks &ranks,
                               const Contents &image, ArrayRef<int64_t> shape,
                               ArrayRef<Window> windows,
                               ArrayRef<int64_t> counts) {
  for (auto [index, window] : llvm::enumerate(windows)) {
    size_t position = shape.size() - windows.size() + index;
    Dimension dim = Dimension::of(shape, int64_t(position));
    for (Axis axis : ranks.getAxes(kTileAxes)) {
      const Readings &readings = image[axis];
      if (!readings.hasKnownSplit() || !dim.holds(readings))
        continue;
      if (!counts.empty() &&
          (window.padding > 0 || window.getReach(counts[index]) > dim.extent))
        return emitErrorIn(op) << "lacks a halo over " << stringifyAxis(axis)
                               << ": its windows reach from " << -window.padding
                               << " to " << window.getReach(counts[index])
                               << " in a tile of " << dim.extent;
      if (readings.isTorn && window.taps > 1)
        return emitErrorIn(op)
               << "has a halo from the wrong neighbour over "
               << stringifyAxis(axis)
               << ": the pieces of its tile are not in the order of the ranks";
    }
  }
  return success();
}
