//===- Resharder.cpp - Turns any layout into any other --------------------===//

#include "passes/partition/Resharder.h"

#include "dialects/oslo/Transposes.h"

#include "dialects/oslo/FilledRows.h"

using namespace mlir;
using namespace oslo;

Scalar Resharder::getShardIndex(ScalarBuilder &s, AxisSet axes) const {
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
    return s[0] + getShardIndex(s, axes) *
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
    return getShardIndex(s, axes).equals(s.i32(0)).selectOrZero(s[0]);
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
                              dim, /*sources=*/nullptr);
}

Value Resharder::permute(Value local, AxisSet axes, ArrayRef<int64_t> sources) {
  if (llvm::is_sorted(sources))
    return local;
  return CollectiveOp::create(b, local.getType(), Collective::Permute, local,
                              AxesAttr::get(b.getContext(), axes),
                              Reduction::Sum, /*dim=*/0,
                              b.getDenseI64ArrayAttr(sources));
}

Value Resharder::rotate(Value local, AxisSet axes, int64_t distance) {
  int64_t ranks = mesh.getSize(axes);
  SmallVector<int64_t> sources;
  for (int64_t rank = 0; rank < ranks; ++rank)
    sources.push_back(llvm::mod(rank + distance, ranks));
  return permute(local, axes, sources);
}

// Each rank's part is made one run of bytes, so that it is one message.
Value Resharder::allToAll(Value local, AxisSet axes, int64_t cut,
                          int64_t joined, ValueRange marks, double filled) {
  int64_t ranks = mesh.getSize(axes);
  if (ranks == 1)
    return local;
  SmallVector<int64_t> shape(getTensorType(local).getShape());
  shape[cut] /= ranks;
  SmallVector<int64_t> parts = shape;
  parts.insert(parts.begin() + cut, ranks);
  local = moveDimension(b, b.reshape(local, parts), cut, 0);
  if (!marks.empty() && cut > 0)
    limitToFilledRows(local.getDefiningOp<MapOp>(), {marks.front(), filled});
  local = CollectiveOp::create(b, local.getType(), Collective::AllToAll, local,
                               AxesAttr::get(b.getContext(), axes),
                               Reduction::Sum, cut + 1, /*sources=*/nullptr,
                               marks, APFloat(filled));
  shape[joined] *= ranks;
  return b.reshape(moveDimension(b, local, 0, joined), shape);
}

//===----------------------------------------------------------------------===//
// Routes between layouts
//===----------------------------------------------------------------------===//

static AxisSet getMajor(AxisSet axes) { return axes & -axes; }
static AxisSet getMinor(AxisSet axes) { return llvm::bit_floor(axes); }

/// The major ones of `axes`, as far as they are `among` those.
static AxisSet getMajorRun(AxisSet axes, AxisSet among) {
  return axes & (getMajor(axes & ~among) - 1);
}

static AxisSet getMinorRun(AxisSet axes, AxisSet among) {
  AxisSet stop = getMinor(axes & ~among);
  return stop ? axes & ~(2 * stop - 1) : axes;
}

namespace {
/// The way of one dimension. The major axes that both layouts share stay; the
/// others are joined from the minor one up, and then the new ones are cut.
struct Leg {
  Leg(MeshAttr mesh, int64_t extent, AxisSet from, AxisSet to);

  /// The axes that may be cut now.
  AxisSet getOpenCuts() const { return toJoin ? 0 : toCut; }

  AxisSet toJoin = 0, toCut = 0;
  /// Of a shard between joining and cutting, and at the end.
  int64_t joinedExtent = 0, finalExtent = 0;
};

/// Takes the cheapest step that is open, until none is left: what shrinks the
/// tensor first, and what grows it last.
class Route {
public:
  Route(TensorBuilder &b, Resharder &resharder, MeshAttr mesh, Value local)
      : local(local), b(b), resharder(resharder), mesh(mesh) {}

  void run() {
    while (takeOwnPart() || scatterSums() || addSums() || trade() || gather()) {
    }
  }
  AxisSet getAxesToJoin() const;

  Value local;
  SmallVector<Leg> legs;
  AxisSet toSum = 0;

private:
  bool takeOwnPart();
  bool scatterSums();
  bool addSums();
  bool trade();
  bool gather();

  AxisSet getAxesToCut() const;
  int64_t beginCut(int64_t dim, AxisSet axes);
  void padToCut(int64_t dim, AxisSet axes);
  void endJoin(int64_t dim, AxisSet axes);

  TensorBuilder &b;
  Resharder &resharder;
  MeshAttr mesh;
};
} // namespace

Leg::Leg(MeshAttr mesh, int64_t extent, AxisSet from, AxisSet to)
    : finalExtent(mesh.getShardExtent(extent, to)) {
  AxisSet kept = getMajorRun(from | to, from & to);
  // Padding can move the borders of the major axis's shards.
  auto nests = [&](AxisSet axes) {
    return mesh.getShardExtent(extent, kept) ==
           mesh.getShardExtent(extent, axes) * mesh.getSize(axes & ~kept);
  };
  while (kept && !(nests(from) && nests(to)))
    kept &= ~getMinor(kept);
  toJoin = from & ~kept;
  toCut = to & ~kept;
  joinedExtent = mesh.getShardExtent(extent, kept);
}

AxisSet Route::getAxesToJoin() const {
  AxisSet axes = 0;
  for (const Leg &leg : legs)
    axes |= leg.toJoin;
  return axes;
}

AxisSet Route::getAxesToCut() const {
  AxisSet axes = 0;
  for (const Leg &leg : legs)
    axes |= leg.toCut;
  return axes;
}

/// Gives the extent that the cut leaves.
int64_t Route::beginCut(int64_t dim, AxisSet axes) {
  Leg &leg = legs[dim];
  leg.toCut &= ~axes;
  return leg.finalExtent * mesh.getSize(leg.toCut);
}

void Route::padToCut(int64_t dim, AxisSet axes) {
  local =
      b.pad(local, dim, /*start=*/0, beginCut(dim, axes) * mesh.getSize(axes));
}

void Route::endJoin(int64_t dim, AxisSet axes) {
  Leg &leg = legs[dim];
  leg.toJoin &= ~axes;
  if (!leg.toJoin)
    local = b.slice(local, dim, /*start=*/0, leg.joinedExtent);
}

bool Route::takeOwnPart() {
  for (int64_t dim = 0; dim < std::ssize(legs); ++dim) {
    AxisSet axes =
        getMajorRun(legs[dim].getOpenCuts(), ~(toSum | getAxesToJoin()));
    if (!axes)
      continue;
    int64_t extent = beginCut(dim, axes);
    Value positions = b.iota(extent);
    if (mesh.getSize(axes) > 1)
      positions = b.map(positions, [&](ScalarBuilder &s) {
        return s[0] + resharder.getShardIndex(s, axes) * double(extent);
      });
    local = b.gather(local, positions, dim);
    return true;
  }
  return false;
}

bool Route::scatterSums() {
  for (int64_t dim = 0; dim < std::ssize(legs); ++dim) {
    if (AxisSet axes = getMajorRun(legs[dim].getOpenCuts(), toSum)) {
      padToCut(dim, axes);
      local = resharder.buildCollective(Collective::ReduceScatter, local, axes,
                                        dim);
      toSum &= ~axes;
      return true;
    }
  }
  return false;
}

bool Route::addSums() {
  AxisSet axes = toSum & ~getAxesToCut();
  local = resharder.buildCollective(Collective::AllReduce, local, axes);
  toSum &= ~axes;
  return axes;
}

bool Route::trade() {
  for (int64_t joined = 0; joined < std::ssize(legs); ++joined) {
    for (int64_t cut = 0; cut < std::ssize(legs); ++cut) {
      AxisSet given = legs[joined].toJoin, wanted = legs[cut].getOpenCuts();
      AxisSet axes = getMinorRun(given, wanted);
      if (!axes || axes != getMajorRun(wanted, axes))
        continue;
      padToCut(cut, axes);
      local = resharder.allToAll(local, axes, cut, joined);
      endJoin(joined, axes);
      return true;
    }
  }
  return false;
}

/// An axis that another dimension wants is gathered only where all wait for
/// each other.
bool Route::gather() {
  for (bool isStuck : {false, true}) {
    for (int64_t dim = 0; dim < std::ssize(legs); ++dim) {
      const Leg &leg = legs[dim];
      AxisSet axes = isStuck
                         ? getMinor(leg.toJoin)
                         : getMinorRun(leg.toJoin, leg.toCut | ~getAxesToCut());
      if (!axes)
        continue;
      local =
          resharder.buildCollective(Collective::AllGather, local, axes, dim);
      endJoin(dim, axes);
      return true;
    }
  }
  return false;
}

/// Two axes of a square that stand in each other's place in the two layouts.
/// Each shard is then another rank's, across the diagonal.
static AxisSet findMirroredAxes(MeshAttr mesh, ArrayRef<int64_t> shape,
                                LayoutAttr from, LayoutAttr to) {
  AxisSet both = 0;
  for (auto [given, wanted] : llvm::zip_equal(from.getSplits(), to.getSplits()))
    both |= given ^ wanted;
  AxisSet between = (getMinor(both) - 1) & ~(2 * getMajor(both) - 1);
  if (llvm::popcount(both) != 2 || (both & ~kTensorAxes) ||
      mesh.getSize(getMajor(both)) != mesh.getSize(getMinor(both)) ||
      from.getPartialSum() != to.getPartialSum() || from.getPartialMax())
    return 0;
  for (auto [extent, given, wanted] :
       llvm::zip_equal(shape, from.getSplits(), to.getSplits()))
    if (given != wanted &&
        ((given ^ wanted) != both || !llvm::has_single_bit(given & both) ||
         (given & between) ||
         mesh.getShardExtent(extent, given) !=
             mesh.getShardExtent(extent, wanted)))
      return 0;
  return both;
}

FailureOr<Value> Resharder::reshard(Shard from, ArrayRef<int64_t> globalShape,
                                    LayoutAttr to) {
  if (from.layout == to)
    return from.local;
  if (AxisSet axes = findMirroredAxes(mesh, globalShape, from.layout, to)) {
    int64_t side = mesh.getSize(getMinor(axes));
    SmallVector<int64_t> sources;
    for (int64_t rank = 0; rank < side * side; ++rank)
      sources.push_back(rank % side * side + rank / side);
    return permute(from.local, axes, sources);
  }
  Route route(b, *this, mesh, from.local);
  for (auto [extent, given, wanted] :
       llvm::zip_equal(globalShape, from.layout.getSplits(), to.getSplits()))
    route.legs.emplace_back(mesh, extent, given, wanted);
  // What is to be split holds the samples of other micro-batches too.
  AxisSet ownPart = ghostAxes & ~to.getSplitAxes();
  route.toSum = from.layout.getPartialSum() & ~to.getPartialSum() & ~ownPart;
  AxisSet toMax = from.layout.getPartialMax() & ~ownPart;
  if ((route.toSum | toMax | route.getAxesToJoin()) & axisBit(Axis::Microbatch))
    return failure();

  route.local = buildCollective(Collective::AllReduce, from.local, toMax, 0,
                                Reduction::Max);
  route.run();
  return keepOnFirstRank(route.local, to.getPartialSum() &
                                          ~from.layout.getPartialSum() &
                                          ~ghostAxes);
}
