//===- Resharder.cpp - Turns any layout into any other --------------------===//

#include "passes/partition/Resharder.h"

using namespace mlir;
using namespace oslo;

/// This rank's row-major index over `axes`, which is not empty.
static Scalar getShardIndex(ScalarBuilder &s, MeshAttr mesh, AxisSet axes) {
  static_assert(int(Setting::Tensor) == int(Axis::Tensor),
                "the first settings are the coordinates");
  SmallVector<Axis> list = listAxes(axes);
  Scalar index = s.setting(Setting(list.front()));
  for (Axis axis : llvm::drop_begin(list))
    index = index * double(mesh.getSize(axis)) + s.setting(Setting(axis));
  return index;
}

Value Resharder::shift(Value positions, int64_t extent, AxisSet axes,
                       int sign) {
  if (mesh.getSize(axes) == 1)
    return positions;
  return b.map(positions, [&](ScalarBuilder &s) {
    return s[0] + getShardIndex(s, mesh, axes) *
                      double(sign * mesh.getShardExtent(extent, axes));
  });
}

Value Resharder::getShardPositions(int64_t extent, AxisSet axes) {
  return shift(b.iota(mesh.getShardExtent(extent, axes)), extent, axes, 1);
}

Value Resharder::fillPadding(Value local, int64_t dim, int64_t extent,
                             AxisSet axes, double fill) {
  std::string text = Indices::ofRank(getTensorType(local).getRank());
  StringRef all = text;
  return b.map(Indices::join({all, all.substr(dim, 1)}, all),
               {local, getShardPositions(extent, axes)}, [&](ScalarBuilder &s) {
                 return (s[1] < s.i32(extent)).select(s[0], s.f32(fill));
               });
}

Value Resharder::keepOnFirstRank(Value local, AxisSet axes) {
  if (mesh.getSize(axes) == 1)
    return local;
  return b.map(local, [&](ScalarBuilder &s) {
    return getShardIndex(s, mesh, axes).equals(s.i32(0)).selectOrZero(s[0]);
  });
}

Value Resharder::buildCollective(Collective kind, Value input, AxisSet axes,
                                 int64_t dim, Reduction reduction) {
  if (mesh.getSize(axes) == 1)
    return input;
  RankedTensorType type = getTensorType(input);
  if (kind == Collective::AllGather)
    type = withExtent(type, dim, type.getDimSize(dim) * mesh.getSize(axes));
  if (kind == Collective::ReduceScatter)
    type = withExtent(type, dim, type.getDimSize(dim) / mesh.getSize(axes));
  return CollectiveOp::create(b, type, kind, input,
                              AxesAttr::get(b.getContext(), axes), reduction,
                              dim);
}

FailureOr<Value> Resharder::reshard(Shard from, ArrayRef<int64_t> globalShape,
                                    LayoutAttr to) {
  SmallVector<AxisSet> splits(from.layout.getSplits());
  ArrayRef<AxisSet> wanted = to.getSplits();
  // What is to be split holds the samples of other micro-batches too.
  AxisSet ownPart = ghostAxes & ~to.getSplitAxes();
  AxisSet toSum = from.layout.getPartialSum() & ~to.getPartialSum() & ~ownPart;
  AxisSet toMax = from.layout.getPartialMax() & ~ownPart;
  AxisSet exchanged = toSum | toMax;
  for (auto [axes, wantedAxes] : llvm::zip_equal(splits, wanted))
    exchanged |= axes == wantedAxes ? 0 : axes;
  if (exchanged & axisBit(Axis::Microbatch))
    return failure();

  Value local = buildCollective(Collective::AllReduce, from.local, toMax, 0,
                                Reduction::Max);
  for (auto [dim, extent] : llvm::enumerate(globalShape)) {
    AxisSet axes = wanted[dim];
    if (splits[dim] || !axes || (axes & ~toSum))
      continue;
    local = b.pad(local, int64_t(dim), /*start=*/0,
                  mesh.getShardExtent(extent, axes) * mesh.getSize(axes));
    local =
        buildCollective(Collective::ReduceScatter, local, axes, int64_t(dim));
    splits[dim] = axes;
    toSum &= ~axes;
  }
  local = buildCollective(Collective::AllReduce, local, toSum);

  // An axis that moves to another dimension must be gathered before it is
  // split.
  for (auto [dim, extent] : llvm::enumerate(globalShape))
    if (splits[dim] && splits[dim] != wanted[dim])
      local = b.slice(buildCollective(Collective::AllGather, local, splits[dim],
                                      int64_t(dim)),
                      int64_t(dim), /*start=*/0, extent);
  for (auto [dim, extent] : llvm::enumerate(globalShape))
    if (wanted[dim] && splits[dim] != wanted[dim])
      local =
          b.gather(local, getShardPositions(extent, wanted[dim]), int64_t(dim));

  return keepOnFirstRank(local, to.getPartialSum() &
                                    ~from.layout.getPartialSum() & ~ghostAxes);
}
