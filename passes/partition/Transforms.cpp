//===- Transforms.cpp - Changes of basis along split dimensions -----------===//
//
// The ranks trade a part of some other dimension, such as the channels, for the
// whole of the transformed one, transform that, and trade back.
//
//===----------------------------------------------------------------------===//

#include "dialects/oslo/Names.h"
#include "passes/partition/Assignments.h"
#include "passes/partition/Strategies.h"

using namespace mlir;
using namespace oslo;

/// Whether the op has a table, with a part for each position along `factor`.
static bool picksTable(const ShardingRule &rule, int factor) {
  return factor != ShardingRule::kWhole && rule.operands.size() > 1 &&
         llvm::is_contained(rule.operands[1], factor);
}

static void assignTable(Sharding &sharding, TransformOp op) {
  ShardingRule rule = op.getShardingRule();
  SmallVector<DimClass> dims = sharding.classes.get(op.getResult());
  auto findAssignment = [&](DimClass dimClass) {
    return llvm::find_if(sharding.assignments, [&](const Assignment &each) {
      return llvm::is_contained(each.classes, dimClass);
    });
  };
  if (dims.empty() || sharding.classes.isConstant(op.getTable()))
    return;
  Assignment *tiles = findAssignment(dims[rule.links[0][1].dim]);
  if (tiles == sharding.assignments.end() || (tiles->axes & ~kSpatialAxes))
    return;
  for (auto [dimClass, factor] : llvm::zip_equal(dims, rule.results[0]))
    if (picksTable(rule, factor) &&
        findAssignment(dimClass) == sharding.assignments.end() &&
        sharding.classes.getExtent(dimClass) >=
            sharding.mesh.getSize(tiles->axes))
      return tiles->classes.push_back(dimClass);
}

void oslo::assignTables(Sharding &sharding, ModelOp model) {
  if (!sharding.mesh.getActive(kSpatialAxes))
    return;
  for (CallOp call : getDistinctCalls(model))
    for (TransformOp op :
         getFunction(getSegment(call), Phase::Graph).getOps<TransformOp>())
      assignTable(sharding, op);
}

/// The factor of the operand that `ranks` can share with the least padding. An
/// inner one is slower to cut, so it has to be clearly better.
static std::optional<int> chooseTraded(const OpSharding &choice, MeshAttr mesh,
                                       int64_t ranks) {
  constexpr double kMargin = 0.85;
  std::optional<int> best;
  double leastShare = 1;
  for (int factor : choice.rule.operands[0]) {
    if (factor == ShardingRule::kWhole || picksTable(choice.rule, factor))
      continue;
    int64_t extent = mesh.getShardExtent(choice.rule.factors[factor].extent,
                                         choice.getAxes(factor));
    double share =
        double(llvm::divideCeilSigned(extent, ranks)) / double(extent);
    if (share < kMargin * leastShare) {
      leastShare = share;
      best = factor;
    }
  }
  return best;
}

/// Joins the first `extent` elements of dimension `joined`, and cuts `cut`.
static Value trade(ShardBuilder &builder, Value local, AxisSet axes,
                   int64_t cut, int64_t joined, int64_t extent) {
  int64_t ranks = builder.sharding.mesh.getSize(axes);
  int64_t part =
      llvm::divideCeilSigned(getTensorType(local).getDimSize(cut), ranks);
  local = builder.b.pad(local, cut, /*start=*/0, part * ranks);
  local = builder.resharder.allToAll(local, axes, cut, joined);
  return builder.b.slice(local, joined, /*start=*/0, extent);
}

Attempt oslo::transformTiles(ShardBuilder &builder, const OpSharding &given) {
  Operation *op = given.op;
  const Sharding &sharding = builder.sharding;
  if (!isa<FourierOp, TransformOp>(op) ||
      sharding.classes.isConstant(op->getOperand(0)))
    return std::nullopt;
  Value input = op->getOperand(0), result = op->getResult(0);
  int64_t from = given.rule.links[0][0].dim, to = given.rule.links[0][1].dim;
  AxisSet axes =
      sharding.mesh.getActive((builder.getLayout(input).getSplits()[from] |
                               sharding.getLayout(input).getSplits()[from]) &
                              ~(given.getUsedAxes() | kBatchAxes));
  std::optional<int> traded =
      chooseTraded(given, sharding.mesh, sharding.mesh.getSize(axes));
  if (!traded)
    return std::nullopt;

  // Seen from outside, the two linked dimensions are one split factor.
  OpSharding choice = given;
  ShardingRule &rule = choice.rule;
  rule.operands[0][from] = rule.results[0][to] = int(rule.factors.size());
  rule.factors.emplace_back();
  choice.factorAxes.push_back(axes);
  FailureOr<SmallVector<Value>> built = builder.buildOperands(choice);
  if (failed(built))
    return Attempt(failure());
  SmallVector<Value> &operands = *built;

  auto findTraded = [&](ArrayRef<int> factors) {
    return llvm::find(factors, *traded) - factors.begin();
  };
  int64_t cut = findTraded(rule.operands[0]),
          back = findTraded(rule.results[0]);
  operands[0] = trade(builder, operands[0], axes, cut, from,
                      getTensorType(input).getDimSize(from));
  auto type = cast<RankedTensorType>(
      given.getResultLayout(0).getLocalType(result.getType(), sharding.mesh));
  Operation *whole = builder.b.clone(*op);
  whole->setOperands(operands);
  whole->getResult(0).setType(
      withExtent(type, back, getTensorType(operands[0]).getDimSize(cut)));
  Value tile = trade(builder, whole->getResult(0), axes, to, back,
                     type.getDimSize(back));
  // Policies mean by the op's name the tile that later ops read.
  for (StringRef key : {kNameAttr, kPartOfAttr})
    if (Attribute name = whole->removeDiscardableAttr(key))
      tile.getDefiningOp()->setAttr(key, name);
  return Shards{{tile, choice.getResultLayout(0)}};
}
