//===- TiledWindows.cpp - Convolution and pooling on tiles ----------------===//
//
// A rank fetches all that its windows cover, with the padding spelled out, and
// then runs the same op. A gradient with respect to the image fetches the
// windows that cover its tile, so nothing is ever sent back to be added.
//
//===----------------------------------------------------------------------===//

#include "dialects/oslo/Windows.h"
#include "passes/memory/Transient.h"
#include "passes/partition/Choice.h"
#include "passes/partition/TiledOp.h"

using namespace mlir;
using namespace oslo;

namespace {
class WindowTiler {
public:
  explicit WindowTiler(TiledOp &tiled);

  TiledOp::Result run();

private:
  void requestImage(int64_t dim, AxisSet axes, Window &window);
  void requestFeatures(int64_t dim, AxisSet axes, Window &window);
  FailureOr<Value> buildOperand(OpOperand &operand);
  Value buildLocally(ValueRange operands);

  TiledOp &tiled;
  TensorBuilder &b;
  Operation *op;
  Value image, features;
  Windows windows;
  /// What stands for a position outside the operand.
  double fill = 0;
  SmallVector<Fetch, 3> requests;
  /// How a tile is cut from the local result, and the extent of that.
  SmallVector<std::pair<Fetch, int64_t>, 3> cuts;
};
} // namespace

WindowTiler::WindowTiler(TiledOp &tiled)
    : tiled(tiled), b(tiled.builder.b), op(tiled.op), image(op->getOperand(0)),
      features(op->getResult(0)) {
  if (auto convolution = dyn_cast<ConvolutionOp>(op)) {
    auto roles = ConvolutionRoles<Value>::of(convolution.getKind(), image,
                                             convolution.getRhs(), features);
    image = roles.image;
    features = roles.features;
    windows = getWindows(convolution);
  } else if (auto pooling = dyn_cast<PoolOp>(op)) {
    windows = getWindows(pooling, pooling.getTaps());
    fill = pooling.getKind() == PoolKind::Sum ? 0 : -INFINITY;
  } else {
    auto unpool = cast<UnpoolOp>(op);
    windows = getWindows(unpool, unpool.getTaps());
    std::swap(image, features);
  }
}

/// For the windows of this rank's tile of the features.
void WindowTiler::requestImage(int64_t dim, AxisSet axes, Window &window) {
  Tiling tiling = tiled.getTiling(features, dim, axes);
  Tiling held = tiled.getTiling(image, dim, axes);
  int64_t reach = window.getReach(tiling.extent);
  int64_t padding = std::exchange(window.padding, 0);
  int64_t width = window.getReach(tiling.tile);
  // Less than a stride more adds no window, and may spare a copy of the tile.
  if (width < held.tile && held.tile < width + window.stride)
    width = held.tile;
  // The gradient of a filter multiplies the rest by zero, so it must be finite.
  int32_t unused = isa<PoolOp>(op) ? kAny : kFill;

  auto getPosition = [&](int64_t rank, int64_t column) -> int64_t {
    int64_t position = rank * tiling.tile * window.stride - padding + column;
    if (rank * tiling.tile >= tiling.extent)
      return unused;
    if (position >= 0 && position < held.extent)
      return position;
    return position < reach ? kFill : unused;
  };
  requests.push_back(
      {dim, axes, axes, tiling.tabulate(width, getPosition), fill});
}

/// For this rank's tile of the image. Where tiles are no multiple of the
/// stride, a rank starts at the multiple before, so that all ranks run the same
/// op.
void WindowTiler::requestFeatures(int64_t dim, AxisSet axes, Window &window) {
  Tiling tiling = tiled.getTiling(image, dim, axes);
  int64_t count = getTensorType(features).getDimSize(dim);
  int64_t stride = window.stride, length = 0;
  for (int64_t rank = 0; rank < tiling.ranks; ++rank)
    length = std::max(length, rank * tiling.tile % stride + tiling.tile);
  int64_t first =
      llvm::divideCeilSigned(window.padding - window.getSpan() + 1, stride);
  int64_t last = llvm::divideFloorSigned(window.padding + length - 1, stride);
  window.padding -= first * stride;

  auto getWindow = [&](int64_t rank, int64_t column) -> int64_t {
    int64_t index = rank * tiling.tile / stride + first + column;
    bool isNeeded = rank * tiling.tile < tiling.extent;
    return isNeeded && index >= 0 && index < count ? index : kFill;
  };
  requests.push_back(
      {dim, axes, axes,
       tiling.tabulate(std::max<int64_t>(last - first + 1, 1), getWindow)});
  auto getPosition = [&](int64_t rank, int64_t column) {
    return rank * length + rank * tiling.tile % stride + column;
  };
  cuts.emplace_back(
      Fetch{dim, axes, axes, tiling.tabulate(tiling.tile, getPosition)},
      length);
}

/// The backward pass joins a tile and its halos again, so that the tile is not
/// kept twice.
static void markTransient(Value joined, Value tile) {
  Operation *op = joined.getDefiningOp();
  if (joined == tile || !op || isa<CollectiveOp>(op) ||
      op->hasAttr(kTransientAttr))
    return;
  op->setAttr(kTransientAttr, UnitAttr::get(op->getContext()));
  for (Value operand : op->getOperands())
    markTransient(operand, tile);
}

FailureOr<Value> WindowTiler::buildOperand(OpOperand &operand) {
  unsigned index = operand.getOperandNumber();
  if (index > 0 && isa<ConvolutionOp>(op))
    return tiled.builder.buildOperand(tiled.choice, operand);

  auto dims = llvm::map_to_vector(
      tiled.choice.rule.links,
      [](const ShardingRule::Link &link) { return int64_t(link.front().dim); });
  Remap remap = Remap::trace(operand.get(), dims, fill);
  SmallVector<Fetch, 3> steps = requests;
  FailureOr<Value> tile = tiled.getSource(index, remap, steps);
  if (failed(tile))
    return failure();
  Value joined = *tile;
  // Each dimension's edges hold the halos of the earlier ones, so the corners
  // need no messages of their own.
  for (const Fetch &step : steps)
    joined = tiled.fetcher.fetch(joined, step);
  markTransient(joined, *tile);
  return joined;
}

Value WindowTiler::buildLocally(ValueRange operands) {
  Value result = tiled.builder.buildOn(tiled.choice, operands).front().local;
  auto padding = llvm::map_to_vector(
      windows, [](const Window &window) { return window.padding; });
  result.getDefiningOp()->setAttr("padding", b.getDenseI64ArrayAttr(padding));
  for (const auto &[cut, length] : cuts)
    result.setType(withExtent(getTensorType(result), cut.dim, length));
  for (const Fetch &cut : llvm::make_first_range(cuts))
    result = tiled.fetcher.fetch(result, cut);
  return result;
}

TiledOp::Result WindowTiler::run() {
  auto convolution = dyn_cast<ConvolutionOp>(op);
  if (convolution && convolution.getInto())
    return std::nullopt;
  bool givesImage = image == op->getResult(0);
  bool isConstant = tiled.builder.sharding.classes.isConstant(features);
  int64_t before = convolution
                       ? getFirstPosition(convolution)
                       : getTensorType(image).getRank() - std::ssize(windows);
  for (const ShardingRule::Link &link : tiled.choice.rule.links) {
    int64_t dim = link.front().dim;
    AxisSet axes =
        tiled.getPlannedAxes(givesImage || isConstant ? image : features, dim);
    if (!tiled.split(link, axes))
      continue;
    if (givesImage)
      requestFeatures(dim, axes, windows[dim - before]);
    else
      requestImage(dim, axes, windows[dim - before]);
  }
  if (requests.empty())
    return std::nullopt;
  moveTileAxes(tiled.choice, tiled.builder);

  SmallVector<Value> operands;
  for (OpOperand &operand : op->getOpOperands()) {
    FailureOr<Value> local = buildOperand(operand);
    if (failed(local))
      return local;
    operands.push_back(*local);
  }
  return buildLocally(operands);
}

TiledOp::Result oslo::slideWindows(TiledOp &tiled) {
  return WindowTiler(tiled).run();
}
