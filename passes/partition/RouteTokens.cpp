//===- RouteTokens.cpp - The rows of experts, on a mesh -------------------===//
//
// A rank sorts the tokens that it holds, and trades them along `ep` for those
// that chose its own experts. So rows are split along every axis that splits
// tokens, `ep` as their block of experts. That never changes, and how many a
// rank holds follows from its reserve, not from the global shape. The remaining
// dimensions are split like those of any tensor.
//
//===----------------------------------------------------------------------===//

#include "dialects/oslo/Experts.h"
#include "dialects/oslo/FilledRows.h"
#include "passes/partition/Choice.h"
#include "passes/partition/SortedRows.h"
#include "passes/partition/Strategies.h"
#include "passes/partition/Trips.h"

using namespace mlir;
using namespace oslo;

constexpr AxisSet kExpertAxis = axisBit(Axis::Expert);

struct oslo::LocalRoute {
  /// The axes of the batch, the tokens and the choices, and those of the first
  /// three dimensions of rows.
  std::array<AxisSet, 3> tokenAxes;
  std::array<AxisSet, kRowDims> rowAxes;
  SortedRows sorted;
  MergedRows merged;
  /// The groups of the rows as they arrive, and as the experts take them.
  Value arrived, groups;
  /// The groups as they leave and arrive, so that empty rows need not travel.
  SmallVector<Value, 2> marks;
  /// The share of the rows that hold tokens, if the experts are loaded evenly.
  double filled = 1;

  AxisSet getAxes() const { return rowAxes[0] | rowAxes[1] | rowAxes[2]; }
};

using RoutePtr = std::shared_ptr<const LocalRoute>;

/// `rows` in the order of `positions`, as a tensor that starts like the marks.
static Value reorder(TensorBuilder &b, Value rows, Value positions,
                     FilledRows filled) {
  ArrayRef<int64_t> features =
      getTensorType(rows).getShape().drop_front(kRowDims);
  auto withFeatures = [&](Value leading) {
    SmallVector<int64_t> shape(getTensorType(leading).getShape());
    llvm::append_range(shape, features);
    return shape;
  };
  rows = b.gather(b.reshape(rows, withFeatures(positions)), positions,
                  /*dim=*/1, /*frozen=*/{}, /*batch=*/1);
  return copyFilledRows(b, b.reshape(rows, withFeatures(filled.marks)), filled);
}

/// Rows arrive by sender. Merged, they are one long product for each expert.
static Value sendToExperts(ShardBuilder &builder, Value rows,
                           const LocalRoute &route) {
  if (route.marks.empty())
    return rows;
  rows = claimTrip(rows, builder.resharder.allToAll(rows, kExpertAxis,
                                                    /*cut=*/1, /*joined=*/0,
                                                    route.marks, route.filled));
  return reorder(builder.b, rows, route.merged.sources,
                 {route.groups, route.filled});
}

static Value sendToTokens(ShardBuilder &builder, Value rows,
                          const LocalRoute &route) {
  if (route.marks.empty())
    return rows;
  rows = reorder(builder.b, rows, route.merged.places,
                 {route.arrived, route.filled});
  return claimTrip(rows, builder.resharder.allToAll(
                             rows, kExpertAxis, /*cut=*/0, /*joined=*/1,
                             {route.marks[1], route.marks[0]}, route.filled));
}

//===----------------------------------------------------------------------===//
// Routes
//===----------------------------------------------------------------------===//

/// Turns choices that are out of range, or that padding makes, into -1.
static Value dropInvalid(ShardBuilder &builder, RouteOp op, Value choices,
                         ArrayRef<AxisSet> axes) {
  choices = builder.b.map(choices, [&](ScalarBuilder &s) {
    return ((s.i32(0) <= s[0]) & (s[0] < s.i32(op.getExperts())))
        .select(s[0], s.i32(-1));
  });
  for (auto [dim, indices] :
       {std::pair(0, "bsk,b->bsk"), std::pair(1, "bsk,s->bsk")}) {
    int64_t extent = op.getChoices().getType().getDimSize(dim);
    if (builder.resharder.isPadded(extent, axes[dim]))
      choices = builder.b.map(
          indices,
          {choices, builder.resharder.getShardPositions(extent, axes[dim])},
          [&](ScalarBuilder &s) {
            return (s[1] < s.i32(extent)).select(s[0], s.i32(-1));
          });
  }
  return choices;
}

/// At worst, each token chooses as many of one rank's experts as it can.
static Reserve getReserve(MeshAttr mesh, RouteOp op, int64_t tokens) {
  int64_t experts = mesh.getShardExtent(op.getExperts(), kExpertAxis);
  int64_t k = op.getChoices().getType().getDimSize(2);
  int64_t rows = tokens * std::min(k, experts);
  if (op.getCapacity() > 0)
    rows = std::min(rows, std::min(op.getCapacity(), tokens) * experts);
  return {mesh.getEp(), experts, rows};
}

static void sendGroups(ShardBuilder &builder, LocalRoute &route,
                       int64_t experts) {
  TensorBuilder &b = builder.b;
  route.groups = route.sorted.groups;
  ArrayRef<int64_t> shape = getTensorType(route.groups).getShape();
  if (shape[1] == 1)
    return;
  Value sent =
      b.map("bgr->gbr", route.groups, [](ScalarBuilder &s) { return s[0]; });
  sent = b.reshape(sent, {shape[1], shape[0], 1, shape[2]});
  Value received = builder.resharder.buildCollective(Collective::AllToAll, sent,
                                                     kExpertAxis, /*dim=*/2);
  route.marks = {sent, claimTrip(sent, received)};
  route.arrived = b.reshape(received, {shape[1] * shape[0], 1, shape[2]});
  // Which of the arriving blocks are merged into one does not matter.
  route.merged = mergeRows(b, b.reshape(received, shape), experts);
  route.groups =
      b.reshape(route.merged.groups, {shape[0], 1, shape[1] * shape[2]});
}

static FailureOr<Shards> partitionRoute(ShardBuilder &builder, RouteOp op,
                                        const OpSharding &choice) {
  MeshAttr mesh = builder.sharding.mesh;
  // The axes that split weights share the work on each row. The depth of a
  // 2.5-D grid splits none.
  AxisSet apart = kBatchAxes | kTileAxes;
  AxisSet batch = choice.getAxes(choice.rule.operands[0][0]) & apart;
  AxisSet tokens = choice.getAxes(choice.rule.operands[0][1]) & apart;
  AxisSet ep = mesh.getActive(kExpertAxis);
  batch |= ep & ~tokens;
  if (builder.sharding.tensorMode != TensorMode::ThreeD)
    tokens |= mesh.getActive(axisBit(Axis::TensorDepth));
  LocalRoute route;
  route.tokenAxes = {batch, tokens, 0};
  route.rowAxes = {batch & ~ep, ep, tokens & ~ep};
  auto ofTokens = LayoutAttr::get(op.getContext(), route.tokenAxes, 0, 0);
  auto ofRows = LayoutAttr::get(op.getContext(), route.rowAxes, 0, 0);
  FailureOr<Value> choices = builder.getLocal(op.getChoices(), ofTokens);
  if (failed(choices))
    return failure();

  ArrayRef<int64_t> shape = getTensorType(*choices).getShape();
  Reserve reserve = getReserve(mesh, op, shape[1]);
  route.sorted = sortRows(
      builder.b, dropInvalid(builder, op, *choices, route.tokenAxes), reserve);
  sendGroups(builder, route, reserve.experts);
  route.filled = std::min(1.0, double(shape[1] * shape[2] * reserve.experts) /
                                   double(op.getExperts() * reserve.rows));
  // Each tile is sorted as a sample of its own.
  builder.thinAxes |= tokens;
  auto shared = std::make_shared<LocalRoute>(route);
  builder.routes[op.getSources()] = builder.routes[op.getGroups()] = shared;
  return Shards{{route.sorted.places, ofTokens},
                {route.sorted.sources, ofRows},
                {route.groups, ofRows}};
}

//===----------------------------------------------------------------------===//
// Ops that take or give rows
//===----------------------------------------------------------------------===//

namespace {
/// Splits one op whose operands `builder.routes` knows as rows.
class RowOp {
public:
  RowOp(ShardBuilder &builder, ShardableOp op, RoutePtr route)
      : builder(builder), route(std::move(route)), choice(op) {}

  FailureOr<Shards> exchange();
  FailureOr<Shards> runOnRows();

private:
  void fix(ArrayRef<int> factors, ArrayRef<AxisSet> axes);
  void chooseOthers();
  void takeSide(bool ofRows);
  FailureOr<Value> buildOperand(OpOperand &operand);
  Value fillEmptyRows(Value rows);

  ShardBuilder &builder;
  RoutePtr route;
  OpSharding choice;
  /// The factors whose axes the route decides.
  llvm::SmallDenseMap<int, AxisSet> fixed;
};
} // namespace

void RowOp::fix(ArrayRef<int> factors, ArrayRef<AxisSet> axes) {
  for (auto [factor, own] : llvm::zip(factors, axes))
    if (factor != ShardingRule::kWhole)
      fixed[factor] = own;
}

void RowOp::chooseOthers() {
  // No axis can split such a factor, so the assignments pass it over.
  for (int factor : fixed.keys())
    choice.rule.factors[factor] = {.extent = 1, .onlyEven = true};
  choice = chooseSharding(choice, builder);
  for (AxisSet &axes :
       llvm::concat<AxisSet>(choice.factorAxes, choice.partialOperands))
    axes &= ~route->getAxes();
  for (auto [factor, axes] : fixed) {
    choice.rule.factors[factor].onlyEven = false;
    choice.factorAxes[factor] = axes;
  }
}

/// The groups already leave out the padding of samples and tokens.
FailureOr<Value> RowOp::buildOperand(OpOperand &operand) {
  OpSharding unsummed = choice;
  llvm::append_range(unsummed.rule.results.front(), fixed.keys());
  return builder.buildOperand(unsummed, operand);
}

/// The two sides of an exchange have the same axes on different factors.
void RowOp::takeSide(bool ofRows) {
  for (int factor : fixed.keys())
    choice.factorAxes[factor] = 0;
  for (auto [factor, axes] :
       llvm::zip(choice.rule.operands[ofRows ? 2 : 1],
                 ofRows ? route->rowAxes : route->tokenAxes))
    if (axes)
      choice.factorAxes[factor] = axes;
}

FailureOr<Shards> RowOp::exchange() {
  Operation *op = choice.op;
  bool dispatches = isa<DispatchOp>(op);
  fix(choice.rule.operands[1], route->tokenAxes);
  fix(choice.rule.operands[2], route->rowAxes);
  chooseOthers();
  takeSide(/*ofRows=*/!dispatches);
  FailureOr<Value> input = buildOperand(op->getOpOperand(0));
  if (failed(input))
    return failure();

  Value result = op->getResult(0);
  bool isEach = getTensorType(result).getRank() ==
                getTensorType(op->getOperand(0)).getRank();
  Value local =
      dispatches
          ? sendToExperts(builder,
                          fillRows(builder.b, *input, isEach, route->sorted),
                          *route)
          : collectRows(builder.b, sendToTokens(builder, *input, *route),
                        isEach, route->sorted);
  if (dispatches)
    builder.routes[result] = route;
  takeSide(/*ofRows=*/dispatches);
  return Shards{{local, choice.getResultLayout(0)}};
}

/// For a sum over rows, such as the gradient of a scale that all experts share.
Value RowOp::fillEmptyRows(Value rows) {
  std::string text = Indices::ofRank(getTensorType(rows).getRank());
  StringRef all = text;
  bool sums = choice.rule.reduction == Reduction::Sum;
  return builder.b.map(
      Indices::join({all, all.take_front(kRowDims)}, all),
      {rows, route->groups}, [&](ScalarBuilder &s) {
        return (s.i32(0) <= s[1]).select(s[0], s.f32(sums ? 0 : -INFINITY));
      });
}

FailureOr<Shards> RowOp::runOnRows() {
  Operation *op = choice.op;
  ShardingRule &rule = choice.rule;
  // Its rule says nothing of a dimension of extent 1.
  if (isa<ReshapeOp>(op))
    for (int64_t dim = 0; dim < kRowDims; ++dim) {
      rule.operands[0][dim] = rule.results[0][dim] = int(rule.factors.size());
      rule.factors.emplace_back();
      choice.factorAxes.push_back(0);
    }
  bool givesRows = false;
  for (auto [operand, factors] : llvm::zip(op->getOperands(), rule.operands)) {
    if (builder.routes.contains(operand)) {
      fix(factors, route->rowAxes);
      givesRows = !choice.isReduced(factors.front());
    }
  }
  chooseOthers();

  auto grouped = dyn_cast<GroupedContractOp>(op);
  SmallVector<Value> operands;
  for (OpOperand &operand : op->getOpOperands()) {
    FailureOr<Value> local = buildOperand(operand);
    if (failed(local))
      return failure();
    bool sumsAllRows =
        !givesRows && !grouped && builder.routes.contains(operand.get());
    operands.push_back(sumsAllRows ? fillEmptyRows(*local) : *local);
  }
  Shards results = builder.buildOn(choice, operands);
  Value local = results.front().local;
  if (grouped)
    local.getDefiningOp<GroupedContractOp>().setFilled(APFloat(route->filled));
  if (givesRows) {
    SmallVector<int64_t> shape(getTensorType(local).getShape());
    llvm::copy(getTensorType(route->groups).getShape(), shape.begin());
    local.setType(getTensorType(local).clone(shape));
    builder.routes[op->getResult(0)] = route;
    if (auto map = local.getDefiningOp<MapOp>(); map && route->filled < 1)
      limitToFilledRows(map, {route->groups, route->filled});
  }
  return results;
}

Attempt oslo::routeTokens(ShardBuilder &builder, const OpSharding &choice) {
  ShardableOp op = choice.op;
  if (auto route = dyn_cast<RouteOp>(*op))
    return partitionRoute(builder, route, choice);
  for (Value operand : op->getOperands()) {
    if (RoutePtr route = builder.routes.lookup(operand)) {
      RowOp rowOp(builder, op, route);
      return isa<DispatchOp, CombineOp>(op) ? rowOp.exchange()
                                            : rowOp.runOnRows();
    }
  }
  return std::nullopt;
}
