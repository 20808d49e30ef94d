//===- TiledOp.cpp - An op whose linked dimensions are split --------------===//

#include "passes/partition/TiledOp.h"

using namespace mlir;
using namespace oslo;

Positions Tiling::tabulate(int64_t width,
                           function_ref<int64_t(int64_t, int64_t)> get) const {
  Positions table;
  table.reserve(ranks * width);
  for (int64_t rank = 0; rank < ranks; ++rank)
    for (int64_t column = 0; column < width; ++column)
      table.push_back(int32_t(get(rank, column)));
  return table;
}

AxisSet TiledOp::getPlannedAxes(Value value, int64_t dim) const {
  const Sharding &sharding = builder.sharding;
  if (sharding.classes.isConstant(value))
    return 0;
  return sharding.getLayout(value).getSplits()[dim] & kTileAxes;
}

AxisSet TiledOp::getHeldAxes(Value value, int64_t dim) const {
  AxisSet axes = getPlannedAxes(value, dim);
  if (!axes)
    return 0;
  LayoutAttr layout = builder.getLayout(value);
  return axes & (layout.getSplitAxes() | layout.getPartialSum()) ? axes : 0;
}

Tiling TiledOp::getTiling(Value value, int64_t dim, AxisSet axes) const {
  MeshAttr mesh = builder.sharding.mesh;
  int64_t extent = getTensorType(value).getDimSize(dim);
  return {axes, mesh.getSize(axes), extent, mesh.getShardExtent(extent, axes)};
}

bool TiledOp::split(int factor, AxisSet axes) {
  if (!axes || llvm::any_of(choice.factorAxes,
                            [&](AxisSet taken) { return taken & axes; }))
    return false;
  choice.factorAxes[factor] |= axes;
  for (AxisSet &partial : choice.partialOperands)
    partial &= ~axes;
  return true;
}

bool TiledOp::split(const ShardingRule::Link &link, AxisSet axes) {
  ShardingRule &rule = choice.rule;
  int factor = int(rule.factors.size());
  // No further axis divides this prime, so none is moved to the factor.
  rule.factors.push_back({.extent = INT32_MAX, .onlyEven = true});
  choice.factorAxes.push_back(0);
  if (!split(factor, axes))
    return false;
  for (auto [inResult, tensor, dim] : link)
    (inResult ? rule.results : rule.operands)[tensor][dim] = factor;
  return true;
}

FailureOr<Value> TiledOp::getSource(unsigned operand, const Remap &remap,
                                    SmallVectorImpl<Fetch> &steps) {
  LayoutAttr layout = choice.getOperandLayout(operand);
  SmallVector<AxisSet> splits(layout.getSplits());
  SmallVector<Positions, 0> others = remap.positions;
  for (Fetch &step : steps) {
    if (getHeldAxes(remap.source, step.dim) != step.from)
      step.from = 0;
    splits[step.dim] = step.from;
    step.positions = remap.translate(step.dim, std::move(step.positions));
    others[step.dim].clear();
  }
  for (auto [dim, positions] : llvm::enumerate(others))
    if (!positions.empty())
      steps.push_back({.dim = int64_t(dim),
                       .positions = positions,
                       .fill = steps.front().fill});
  return builder.getLocal(
      remap.source,
      LayoutAttr::get(op->getContext(), splits, layout.getPartialSum(), 0));
}

RankedTensorType TiledOp::getLocalType() const {
  return choice.getResultLayout(0).getLocalType(op->getResult(0).getType(),
                                                builder.sharding.mesh);
}
