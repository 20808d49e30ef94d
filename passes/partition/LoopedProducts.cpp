//===- LoopedProducts.cpp - Products on a grid of ranks -------------------===//
//
// On a grid, a tensor rests in smaller shards than its product can work on: an
// operand must be gathered along one axis, and a result summed and scattered.
// This is SUMMA by panels. Each step takes the same slice of every rank's
// shard, so all links work at once and no block has to be skewed first.
//
//===----------------------------------------------------------------------===//

#include "dialects/oslo/Names.h"
#include "passes/check/Claims.h"
#include "passes/partition/Strategies.h"

#include "dialects/oslo/Transposes.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace oslo;

constexpr int kWhole = ShardingRule::kWhole;

//===----------------------------------------------------------------------===//
// What moves
//===----------------------------------------------------------------------===//

namespace {
/// An operand or the result of a product.
struct Side {
  std::optional<int64_t> findDim(int factor) const {
    const int *found = llvm::find(factors, factor);
    if (factor == kWhole || found == factors.end())
      return std::nullopt;
    return found - factors.begin();
  }
  bool movesAlong(int factor) const { return axis && factors[dim] == factor; }

  Value global;
  SmallVector<int> factors;
  /// The axes of the grid that split each dimension at rest.
  SmallVector<AxisSet> splits;
  /// Along which it is gathered or scattered, if at all.
  AxisSet axis = 0;
  int64_t dim = 0;
};

struct GridProduct {
  /// Nothing if no tensor moves, or if ranks would repeat work that `choice`
  /// divides.
  static std::optional<GridProduct> find(const ShardBuilder &builder,
                                         const OpSharding &choice);

  /// Of a shard at rest.
  RankedTensorType getType(const Side &side) const;
  LayoutAttr getResultLayout() const;
  int chooseLoopFactor() const;

  MeshAttr mesh;
  /// A factor is split along the axes on which all its tensors agree.
  OpSharding shared;
  /// The result is the last.
  SmallVector<Side, 3> sides = {};

private:
  void findMove(Side &side) const;
  bool areAlike(int factor) const;
  bool nests(const Side &side) const;
};
} // namespace

RankedTensorType GridProduct::getType(const Side &side) const {
  RankedTensorType type = getTensorType(side.global);
  SmallVector<int64_t> shape;
  for (auto [extent, factor] : llvm::zip_equal(type.getShape(), side.factors))
    shape.push_back(mesh.getShardExtent(
        extent,
        shared.getAxes(factor) | (side.movesAlong(factor) ? side.axis : 0)));
  return type.clone(shape);
}

LayoutAttr GridProduct::getResultLayout() const {
  const Side &result = sides.back();
  LayoutAttr layout = shared.getResultLayout(0);
  SmallVector<AxisSet> splits(layout.getSplits());
  if (result.axis)
    splits[result.dim] |= result.axis;
  return LayoutAttr::get(mesh.getContext(), splits,
                         layout.getPartialSum() & ~result.axis, 0);
}

void GridProduct::findMove(Side &side) const {
  AxisSet allowed = &side == &sides.back()
                        ? shared.getResultLayout(0).getPartialSum()
                        : kTensorAxes;
  for (auto [dim, factor, axes] : llvm::enumerate(side.factors, side.splits)) {
    AxisSet own = axes & ~shared.getAxes(factor) & allowed;
    if (factor != kWhole && llvm::has_single_bit(own)) {
      side.axis = own;
      side.dim = int64_t(dim);
    }
  }
}

/// Whether each tensor that has `factor` moves along it in the same way. Their
/// panels then hold the same positions, though these need not be adjacent.
bool GridProduct::areAlike(int factor) const {
  SmallVector<std::array<int64_t, 3>> ways;
  for (const Side &side : sides) {
    if (!side.findDim(factor))
      continue;
    if (!side.movesAlong(factor))
      return false;
    AxisSet minor = shared.getAxes(factor) & ~(2 * side.axis - 1);
    ways.push_back({getType(side).getDimSize(side.dim), mesh.getSize(side.axis),
                    mesh.getSize(minor)});
  }
  return llvm::all_equal(ways);
}

/// Whether the shards along its axis make up one shard of the product.
bool GridProduct::nests(const Side &side) const {
  AxisSet axes = shared.getAxes(side.factors[side.dim]);
  return side.axis > axes &&
         getType(side).getDimSize(side.dim) * mesh.getSize(side.axis) ==
             mesh.getShardExtent(
                 getTensorType(side.global).getDimSize(side.dim), axes);
}

std::optional<GridProduct> GridProduct::find(const ShardBuilder &builder,
                                             const OpSharding &choice) {
  const Sharding &sharding = builder.sharding;
  GridProduct grid{sharding.mesh, choice};
  Operation *op = choice.op;
  AxisSet wanted = choice.getUsedAxes();
  for (auto [value, factors] : {std::pair<Value, ArrayRef<int>>(
                                    op->getOperand(0), choice.rule.operands[0]),
                                {op->getOperand(1), choice.rule.operands[1]},
                                {op->getResult(0), choice.rule.results[0]}}) {
    if (sharding.classes.isConstant(value))
      return std::nullopt;
    auto splits =
        llvm::map_to_vector(sharding.getLayout(value).getSplits(),
                            [](AxisSet axes) { return axes & kTensorAxes; });
    grid.sides.push_back({value, llvm::to_vector(factors), splits});
    if (LayoutAttr layout = builder.getLayout(value))
      wanted |= layout.getSplitAxes() & ~kTensorAxes;
  }

  for (AxisSet &axes : grid.shared.partialOperands)
    axes &= ~kTensorAxes;
  for (auto [factor, axes] : llvm::enumerate(grid.shared.factorAxes)) {
    if (choice.rule.factors[factor].onlyEven)
      return std::nullopt;
    axes |= kTensorAxes;
    for (const Side &side : grid.sides)
      if (std::optional<int64_t> dim = side.findDim(int(factor)))
        axes &= side.splits[*dim] | ~kTensorAxes;
  }
  if (wanted & ~grid.shared.getUsedAxes())
    return std::nullopt;

  for (Side &side : grid.sides)
    grid.findMove(side);
  // What is left out here is up to the resharder.
  for (Side &side : grid.sides)
    if (side.axis && !grid.areAlike(side.factors[side.dim]) &&
        !grid.nests(side))
      side.axis = 0;
  if (llvm::none_of(grid.sides, [](const Side &side) { return side.axis; }))
    return std::nullopt;
  return grid;
}

/// A tensor that moves but lacks the loop's factor is held whole, so this gives
/// the factor that holds the least, and of those the longest. On a square none
/// is held. On a cube all three move, and one must be.
int GridProduct::chooseLoopFactor() const {
  int best = kWhole;
  std::pair<int64_t, int64_t> least(INT64_MAX, 0);
  for (int factor : llvm::seq(int(shared.factorAxes.size()))) {
    int64_t held = 0, extent = 0;
    bool anyMoves = false;
    for (const Side &side : sides) {
      anyMoves |= side.movesAlong(factor);
      if (std::optional<int64_t> dim = side.findDim(factor))
        extent = getType(side).getDimSize(*dim);
      else if (side.axis)
        held += getByteSize(getType(side)) * mesh.getSize(side.axis);
    }
    if (std::pair cost(held, -extent);
        cost < least && (!anyMoves || areAlike(factor))) {
      least = cost;
      best = factor;
    }
  }
  return best;
}

//===----------------------------------------------------------------------===//
// The loop
//===----------------------------------------------------------------------===//

namespace {
/// A range of the loop's factor within each shard.
struct Panel {
  int64_t start = 0, extent = 0;
};

/// The result of a collective, which nothing reads until `unpack`.
struct Parcel {
  Value packed;
  SmallVector<int64_t> shape = {};
  int64_t dim = 0;
};

class LoopBuilder {
public:
  LoopBuilder(ShardBuilder &builder, const GridProduct &grid)
      : builder(builder), b(builder.b), grid(grid), op(grid.shared.op),
        factor(grid.chooseLoopFactor()), result(grid.sides.back()),
        ranks(grid.mesh.getSize(result.axis)) {}

  Value run(ArrayRef<Value> shards);

private:
  SmallVector<Panel> cutPanels() const;
  Parcel send(Collective kind, const Side &side, Value input);
  Parcel fetch(const Side &side, Value shard, Panel panel);
  Value unpack(const Parcel &parcel);
  Value multiply(ValueRange operands, Panel panel, Type element, Value sum);

  ShardBuilder &builder;
  TensorBuilder &b;
  const GridProduct &grid;
  Operation *op;
  int factor;
  const Side &result;
  /// That the result is scattered among.
  int64_t ranks;
};
} // namespace

/// Two panels are live at once, so four make that half of a gathered operand.
/// More than one for each rank would only make the products thinner.
SmallVector<Panel> LoopBuilder::cutPanels() const {
  constexpr int64_t kFewest = 4, kVector = 8;
  int64_t extent = 0;
  for (const Side &side : grid.sides)
    if (std::optional<int64_t> dim = side.findDim(factor))
      extent = grid.getType(side).getDimSize(*dim);
  int64_t count =
      std::clamp<int64_t>(extent / 2, 1, std::max(grid.mesh.getTp(), kFewest));
  int64_t unit = extent >= count * kVector ? kVector : 1;
  SmallVector<Panel> panels;
  for (int64_t start = 0, done = 1; done <= count; ++done) {
    int64_t end = done == count ? extent : extent / unit * done / count * unit;
    panels.push_back({start, end - start});
    start = end;
  }
  return panels;
}

static int64_t countRows(ArrayRef<int64_t> shape, int64_t dim) {
  return ShapedType::getNumElements(shape.take_front(dim));
}

/// A collective along an inner dimension would be one call for each row. So the
/// major part of that dimension goes in front, and the rest stays a long run
/// that is cheap to copy.
Parcel LoopBuilder::send(Collective kind, const Side &side, Value input) {
  SmallVector<int64_t> shape(getTensorType(input).getShape());
  if (!side.axis)
    return {input, shape};
  int64_t members = grid.mesh.getSize(side.axis);
  bool gathers = kind == Collective::AllGather;
  int64_t part = shape[side.dim] / (gathers ? 1 : members);
  shape[side.dim] = part * (gathers ? members : 1);
  int64_t rows = countRows(shape, side.dim);
  if (rows == 1)
    return {builder.resharder.buildCollective(kind, input, side.axis, side.dim),
            shape};
  int64_t runs = std::min<int64_t>(part, 2);
  while (part % runs)
    ++runs;
  input = swapLeading(b, input, rows, runs * (gathers ? 1 : members));
  return {builder.resharder.buildCollective(kind, input, side.axis), shape,
          side.dim};
}

Value LoopBuilder::unpack(const Parcel &parcel) {
  if (parcel.dim == 0)
    return parcel.packed;
  return b.reshape(swapLeading(b, parcel.packed,
                               getTensorType(parcel.packed).getDimSize(0),
                               countRows(parcel.shape, parcel.dim)),
                   parcel.shape);
}

Parcel LoopBuilder::fetch(const Side &side, Value shard, Panel panel) {
  std::optional<int64_t> dim = side.findDim(factor);
  Value part = dim ? b.slice(shard, *dim, panel.start, panel.extent) : shard;
  if (part != shard)
    part.getDefiningOp()->setDiscardableAttr(kPanelAttr, b.getUnitAttr());
  return send(Collective::AllGather, side, part);
}

Value LoopBuilder::multiply(ValueRange operands, Panel panel, Type element,
                            Value sum) {
  SmallVector<int64_t> shape(grid.getType(result).getShape());
  if (std::optional<int64_t> dim = result.findDim(factor))
    shape[*dim] = panel.extent;
  if (result.axis)
    shape[result.dim] *= ranks;
  Operation *step = b.clone(*op);
  step->setOperands(operands);
  if (sum)
    step->insertOperands(operands.size(), sum);
  step->getResult(0).setType(RankedTensorType::get(shape, element));
  if (Attribute name = step->removeDiscardableAttr(kNameAttr))
    step->setDiscardableAttr(kPartOfAttr, name);
  return step->getResult(0);
}

Value LoopBuilder::run(ArrayRef<Value> shards) {
  SmallVector<Panel> panels = cutPanels();
  std::optional<int64_t> resultDim = result.findDim(factor);
  // A sum of two terms is rounded once in any case, so they may travel narrow.
  Type element = getElementTypeOrSelf(result.global);
  Type sent = ranks > 2 ? b.getF32Type() : element;
  Type summed = resultDim || panels.size() == 1 ? sent : b.getF32Type();

  SmallVector<Parcel> arriving, parts;
  for (auto [side, shard] : llvm::zip(grid.sides, shards))
    arriving.push_back(fetch(side, shard, panels.front()));
  SmallVector<Value> operands(shards.size());
  Value sum;
  for (auto [step, panel] : llvm::enumerate(panels)) {
    for (auto [side, parcel, operand] :
         llvm::zip(grid.sides, arriving, operands))
      if (step == 0 || side.findDim(factor))
        operand = unpack(parcel);
    for (auto [side, shard, parcel] : llvm::zip(grid.sides, shards, arriving))
      if (step + 1 < panels.size() && side.findDim(factor))
        parcel = fetch(side, shard, panels[step + 1]);
    Value product = multiply(operands, panel, summed, sum);
    if (resultDim || step + 1 == panels.size())
      parts.push_back(
          send(Collective::ReduceScatter, result, b.convert(product, sent)));
    else
      sum = product;
  }

  auto pieces = llvm::map_to_vector(
      parts, [&](const Parcel &parcel) { return unpack(parcel); });
  Value whole = b.convert(pieces.size() == 1 ? pieces.front()
                                             : b.concat(pieces, *resultDim),
                          element);
  whole.getDefiningOp()->setDiscardableAttrs(
      op->getDiscardableAttrDictionary());
  return whole;
}

Attempt oslo::loopProduct(ShardBuilder &builder, const OpSharding &choice) {
  Operation *op = choice.op;
  if (builder.sharding.tensorMode == TensorMode::OneD ||
      !isa<ContractOp, ConvolutionOp>(op) || getTiedOperand(op->getResult(0)))
    return std::nullopt;
  std::optional<GridProduct> grid = GridProduct::find(builder, choice);
  if (!grid)
    return std::nullopt;

  SmallVector<Value> shards;
  for (auto [side, operand] : llvm::zip(grid->sides, op->getOpOperands())) {
    OpSharding atRest = grid->shared;
    if (side.axis)
      atRest.factorAxes[side.factors[side.dim]] |= side.axis;
    FailureOr<Value> shard = builder.buildOperand(atRest, operand);
    if (failed(shard))
      return FailureOr<Shards>();
    shards.push_back(*shard);
  }
  return Shards{
      {LoopBuilder(builder, *grid).run(shards), grid->getResultLayout()}};
}
