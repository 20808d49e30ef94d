//===- Halos.cpp - Ops that move elements across the edges of tiles -------===//
//
// Each op says which positions of its operand every rank needs for its tile of
// the result. The fetcher brings them, and what is left of the op is local.
//
//===----------------------------------------------------------------------===//

#include "dialects/oslo/Names.h"
#include "dialects/oslo/Windows.h"
#include "passes/partition/Choice.h"
#include "passes/partition/Strategies.h"
#include "passes/partition/TiledOp.h"

#include "llvm/ADT/MapVector.h"

#include <numeric>

using namespace mlir;
using namespace oslo;

using Result = TiledOp::Result;

/// Where each element of the result is, as a request for its tiles.
static Fetch request(int64_t dim, const Tiling &tiling, Positions positions,
                     int64_t perElement = 1) {
  positions.resize(tiling.ranks * tiling.tile * perElement, kAny);
  return {dim, tiling.axes, tiling.axes, std::move(positions)};
}

static FailureOr<Value> fetch(TiledOp &tiled, const Remap &remap,
                              const Fetch &request) {
  SmallVector<Fetch, 1> steps{request};
  FailureOr<Value> tile = tiled.getSource(/*operand=*/0, remap, steps);
  if (failed(tile))
    return failure();
  Value local = tiled.fetcher.fetch(*tile, steps.front());
  // What is known of the tile's padding does not hold for the result's.
  if (local == *tile)
    local = SliceOp::create(tiled.builder.b, local.getType(), local,
                            request.dim, /*start=*/0);
  return local;
}

//===----------------------------------------------------------------------===//
// Along one dimension
//===----------------------------------------------------------------------===//

namespace {
/// An op with one link. What all ranks hold whole is left to the general rules.
class Mover {
public:
  explicit Mover(TiledOp &tiled);

  Result run();

private:
  Result pick();
  Result join(ConcatOp concat);
  Result scatter(ScatterAddOp op);

  TiledOp &tiled;
  TensorBuilder &b;
  ShardingRule::Link link;
  int64_t dim;
  /// Of the result.
  Tiling tiling;
};
} // namespace

Mover::Mover(TiledOp &tiled)
    : tiled(tiled), b(tiled.builder.b), link(tiled.choice.rule.links.front()),
      dim(link.front().dim),
      tiling(
          tiled.getTiling(tiled.op->getResult(0), dim,
                          tiled.getPlannedAxes(tiled.op->getResult(0), dim))) {}

/// For a slice, a pad or a gather. A part that is too small for tiles goes to
/// all ranks.
Result Mover::pick() {
  auto pad = dyn_cast<PadOp>(tiled.op);
  double fill = pad ? double(int64_t(pad.getFill())) : 0;
  Remap remap = Remap::trace(tiled.op->getOperand(0), dim, fill);
  AxisSet held = tiled.getHeldAxes(remap.source, dim);
  if (!held || (tiling.axes ? !tiled.split(link, tiling.axes)
                            : held & tiled.choice.getUsedAxes()))
    return std::nullopt;
  Positions positions = getFixedPositions(tiled.op);
  if (positions.empty())
    return std::nullopt;
  int64_t taps = countTaps(tiled.op);
  Fetch wanted = request(dim, tiling, std::move(positions), taps);
  wanted.fill = fill;
  if (!tiling.axes)
    wanted.from = held;
  FailureOr<Value> local = fetch(tiled, remap, wanted);
  if (failed(local))
    return local;
  if (taps > 1 && tiling.tile == 1)
    tiled.builder.thinAxes |= tiling.axes;
  return b.reshape(*local, tiled.getLocalType().getShape());
}

/// Parts of one tensor are fetched together.
Result Mover::join(ConcatOp concat) {
  llvm::MapVector<Value, Positions> sources;
  int64_t start = 0;
  bool isHeld = false;
  for (Value input : concat.getInputs()) {
    Remap remap = Remap::trace(input, dim, /*fill=*/0);
    int64_t extent = getTensorType(input).getDimSize(dim);
    Positions &positions = sources[remap.source];
    positions.resize(tiling.extent, kAny);
    llvm::copy(remap.translate(dim, countFrom(0, extent)),
               positions.begin() + start);
    start += extent;
    isHeld |= tiled.getHeldAxes(remap.source, dim) != 0;
  }
  if (!isHeld || !tiled.split(link, tiling.axes))
    return std::nullopt;

  Value joined;
  for (const auto &[source, positions] : sources) {
    Fetch wanted = request(dim, tiling, positions);
    FailureOr<Value> part = fetch(tiled, Remap::of(source), wanted);
    if (failed(part))
      return part;
    joined = joined ? tiled.fetcher.overlay(joined, *part, wanted) : *part;
  }
  return joined;
}

/// Each element of the result fetches its updates, and a pool sums them.
Result Mover::scatter(ScatterAddOp op) {
  if (op.getInto() || !tiled.getHeldAxes(op.getUpdates(), dim))
    return std::nullopt;
  Positions targets = getFixedPositions(op);
  std::vector<Positions> updates(tiling.extent);
  int64_t most = 1;
  for (auto [update, target] : llvm::enumerate(targets)) {
    if (target < 0)
      continue;
    updates[target].push_back(int32_t(update));
    most = std::max<int64_t>(most, std::ssize(updates[target]));
  }
  // Where many fall on one element, the others would fetch too many zeros.
  constexpr int64_t kMaxWaste = 4;
  if (targets.empty() ||
      most * tiling.extent >
          kMaxWaste * std::max<int64_t>(std::ssize(targets), tiling.extent) ||
      !tiled.split(link, tiling.axes))
    return std::nullopt;

  Positions positions;
  for (Positions &list : updates) {
    list.resize(most, kFill);
    llvm::append_range(positions, list);
  }
  FailureOr<Value> local =
      tiled.builder.getLocal(op.getUpdates(), tiled.choice.getOperandLayout(0));
  if (failed(local))
    return local;
  RankedTensorType type = tiled.getLocalType();
  int64_t held = getTensorType(*local).getDimSize(dim) * countTaps(op);
  Value terms = tiled.fetcher.fetch(
      b.reshape(*local, withExtent(type, dim, held).getShape()),
      request(dim, tiling, positions, most));
  ArrayRef<int64_t> counts = type.getShape().drop_front(dim);
  Windows windows(counts.size());
  windows.front() = {.taps = most, .stride = most};
  return pool(b, PoolKind::Sum, b.convert(terms, b.getF32Type()), windows,
              counts);
}

Result Mover::run() {
  if (auto concat = dyn_cast<ConcatOp>(tiled.op))
    return join(concat);
  // A lookup has factors there, whose split would give a partial sum as large
  // as the whole tensor.
  ShardingRule &rule = tiled.choice.rule;
  for (auto [inResult, tensor, at] : link) {
    int factor = (inResult ? rule.results : rule.operands)[tensor][at];
    if (tiled.choice.getAxes(factor) & ~kTileAxes)
      return std::nullopt;
    if (factor != ShardingRule::kWhole)
      tiled.choice.factorAxes[factor] = 0;
  }
  if (isa<GatherOp, ScatterAddOp>(tiled.op) &&
      tiled.choice.getOperandLayout(1).getSplitAxes())
    return std::nullopt;
  auto op = dyn_cast<ScatterAddOp>(tiled.op);
  return op ? scatter(op) : pick();
}

//===----------------------------------------------------------------------===//
// Reshapes
//===----------------------------------------------------------------------===//

/// Dimensions `from` of the operand hold the same elements as dimensions `to`
/// of the result, and the first of each are split. Gives `local` with the one
/// dimension and the row that they have in common, in the result's tiles.
static Value retile(TiledOp &tiled, Value local, int64_t from, int64_t to,
                    AxisSet axes) {
  Value input = tiled.op->getOperand(0), result = tiled.op->getResult(0);
  Tiling held = tiled.getTiling(input, from, axes);
  Tiling wanted = tiled.getTiling(result, to, axes);
  int64_t fromEnd = from + 1, toEnd = to + 1, fromRow = 1, toRow = 1;
  while (held.extent * fromRow != wanted.extent * toRow) {
    if (held.extent * fromRow < wanted.extent * toRow)
      fromRow *= getTensorType(input).getDimSize(fromEnd++);
    else
      toRow *= getTensorType(result).getDimSize(toEnd++);
  }
  int64_t row = std::gcd(fromRow, toRow);
  ArrayRef<int64_t> old = getTensorType(local).getShape();
  SmallVector<int64_t> shape(old.take_front(from));
  shape.push_back(held.tile * fromRow / row);
  if (row > 1)
    shape.push_back(row);
  llvm::append_range(shape, old.drop_front(fromEnd));
  if (held.tile == 1 || wanted.tile == 1)
    tiled.builder.thinAxes |= axes;
  return tiled.fetcher.fetch(tiled.builder.b.reshape(local, shape),
                             request(from, wanted,
                                     countFrom(0, wanted.extent * toRow / row),
                                     toRow / row));
}

/// Cuts or merges dimensions whose tiles do not line up, such as 5 rows of
/// patches on 2 ranks.
static Result reshape(TiledOp &tiled) {
  const ShardingRule &rule = tiled.choice.rule;
  Value input = tiled.op->getOperand(0);
  SmallVector<std::tuple<int64_t, int64_t, AxisSet>> uneven;
  for (auto [to, factor] : llvm::enumerate(rule.results[0])) {
    if (factor == ShardingRule::kWhole || tiled.choice.getAxes(factor))
      continue;
    int64_t from =
        llvm::find(rule.operands[0], factor) - rule.operands[0].begin();
    if (AxisSet axes =
            tiled.getPlannedAxes(tiled.op->getResult(0), int64_t(to));
        tiled.split(factor, axes))
      uneven.emplace_back(from, to, axes);
  }
  if (uneven.empty())
    return std::nullopt;
  moveTileAxes(tiled.choice, tiled.builder);
  FailureOr<Value> local =
      tiled.builder.getLocal(input, tiled.choice.getOperandLayout(0));
  if (failed(local))
    return local;
  for (auto [from, to, axes] : llvm::reverse(uneven))
    local = retile(tiled, *local, from, to, axes);
  return tiled.builder.buildOn(tiled.choice, *local).front().local;
}

static Result expand(TiledOp &tiled) {
  if (isa<ReshapeOp>(tiled.op))
    return reshape(tiled);
  if (tiled.choice.rule.links.empty())
    return std::nullopt;
  if (isa<ConvolutionOp, PoolOp, UnpoolOp>(tiled.op))
    return slideWindows(tiled);
  if (isa<SliceOp, PadOp, ConcatOp, GatherOp, ScatterAddOp>(tiled.op))
    return Mover(tiled).run();
  return std::nullopt;
}

Attempt oslo::exchangeHalos(ShardBuilder &builder, const OpSharding &choice) {
  if (!builder.sharding.mesh.getActive(kTileAxes))
    return std::nullopt;
  TiledOp tiled(builder, choice);
  Result local = expand(tiled);
  if (!local)
    return std::nullopt;
  if (failed(*local))
    return failure();
  // Policies know an activation by its name.
  if (Operation *op = (*local)->getDefiningOp(); op && !getActivationName(op))
    for (StringRef key : {kNameAttr, kPartOfAttr})
      if (Attribute name = choice.op->getAttr(key))
        op->setAttr(key, name);
  return Shards{{**local, tiled.choice.getResultLayout(0)}};
}
