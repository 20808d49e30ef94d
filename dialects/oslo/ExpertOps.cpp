//===- ExpertOps.cpp - Ops that take tokens to experts --------------------===//

#include "dialects/oslo/Experts.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace oslo;

/// `leading`, and then what `tensor` has after its first `dropped` dimensions.
static RankedTensorType withLeadingDims(Value tensor, int64_t dropped,
                                        ArrayRef<int64_t> leading) {
  RankedTensorType type = getTensorType(tensor);
  SmallVector<int64_t> shape(leading);
  llvm::append_range(shape, type.getShape().drop_front(dropped));
  return type.clone(shape);
}

/// Only `ep` splits the experts, and the partitioner's strategy sees to that.
static ShardingRule keepBlocksWhole(ShardingRule rule, int factor) {
  rule.factors[factor] = {.extent = 1, .onlyEven = true};
  return rule;
}

//===----------------------------------------------------------------------===//
// RouteOp
//===----------------------------------------------------------------------===//

static RankedTensorType getRowsType(RankedTensorType choices) {
  ArrayRef<int64_t> shape = choices.getShape();
  return choices.clone({shape[0], 1, shape[1] * shape[2]});
}

LogicalResult RouteOp::verify() {
  RankedTensorType choices = getChoices().getType();
  if (choices.getRank() != 3)
    return emitOpError() << "takes " << choices
                         << ", wanted [batch, tokens, k]";
  if (choices.getDimSize(2) > getExperts())
    return emitOpError() << "takes " << choices.getDimSize(2)
                         << " choices among " << getExperts() << " experts";
  // The sort passes the numbers of a sample's choices through f32.
  constexpr int64_t kMaxChoices = 1 << 24;
  if (choices.getDimSize(1) * choices.getDimSize(2) >= kMaxChoices ||
      getExperts() >= kMaxChoices)
    return emitOpError() << "wanted fewer than " << kMaxChoices
                         << " experts, and choices in a sample";
  RankedTensorType rows = getRowsType(choices);
  if (getPlaces().getType() != choices || getSources().getType() != rows ||
      getGroups().getType() != rows)
    return emitOpError() << "wanted to yield " << choices << " and twice "
                         << rows;
  return success();
}

ShardingRule RouteOp::getShardingRule() {
  ShardingRule rule =
      ShardingRule::fromTerms(*this, {"bs_"}, {"bs_", "bgr", "bgr"});
  return keepBlocksWhole(rule, rule.results[1][1]);
}

bool RouteOp::isLinearIn(ArrayRef<bool> marked) { return false; }

SmallVector<Value> RouteOp::buildGradients(TensorBuilder &b, Value grad,
                                           ArrayRef<bool> wanted) {
  return {Value()};
}

OpCost RouteOp::getCost() { return {.bytes = getTouchedBytes(*this)}; }

//===----------------------------------------------------------------------===//
// DispatchOp and CombineOp
//===----------------------------------------------------------------------===//

template <typename Op>
static LogicalResult verifyExchange(Op op, Value tokens, Value rows) {
  auto route = op.getPlaces().template getDefiningOp<RouteOp>();
  if (!route || op.getPlaces() != route.getPlaces() ||
      op.getSources() != route.getSources())
    return op.emitOpError("wanted the first two results of one oslo.route");
  ArrayRef<int64_t> sources = getTensorType(op.getSources()).getShape();
  if (getTensorType(rows).getShape().take_front(kRowDims) != sources)
    return op.emitOpError()
           << "has the rows " << rows.getType()
           << ", wanted them to start like " << op.getSources().getType();
  ArrayRef<int64_t> places = getTensorType(op.getPlaces()).getShape();
  RankedTensorType each = withLeadingDims(rows, kRowDims, places);
  RankedTensorType summed = withLeadingDims(rows, kRowDims, places.drop_back());
  if (tokens.getType() != each && tokens.getType() != summed)
    return op.emitOpError() << "has the tokens " << tokens.getType()
                            << ", wanted " << summed << " or " << each;
  return success();
}

/// The terms of the tokens and of the rows.
static std::pair<std::string, std::string> getTerms(Value tokens, Value rows) {
  int64_t rank = getTensorType(rows).getRank();
  std::string features = Indices::ofRank(rank - kRowDims);
  bool isEach = getTensorType(tokens).getRank() == rank;
  return {(isEach ? "BS_" : "BS") + features, "BGR" + features};
}

LogicalResult DispatchOp::verify() {
  return verifyExchange(*this, getInput(), getResult());
}

ShardingRule DispatchOp::getShardingRule() {
  auto [tokens, rows] = getTerms(getInput(), getResult());
  ShardingRule rule =
      ShardingRule::fromTerms(*this, {tokens, "BS_", "BGR"}, {rows});
  return keepBlocksWhole(rule, rule.operands[2][1]);
}

bool DispatchOp::isLinearIn(ArrayRef<bool> marked) {
  return !marked[1] && !marked[2];
}

SmallVector<Value> DispatchOp::buildGradients(TensorBuilder &b, Value grad,
                                              ArrayRef<bool> wanted) {
  Type type = getInput().getType().clone(getElementTypeOrSelf(grad));
  return {CombineOp::create(b, type, grad, getPlaces(), getSources()), Value(),
          Value()};
}

OpCost DispatchOp::getCost() { return {.bytes = getTouchedBytes(*this)}; }

LogicalResult CombineOp::verify() {
  return verifyExchange(*this, getResult(), getInput());
}

ShardingRule CombineOp::getShardingRule() {
  auto [tokens, rows] = getTerms(getResult(), getInput());
  ShardingRule rule =
      ShardingRule::fromTerms(*this, {rows, "BS_", "BGR"}, {tokens});
  return keepBlocksWhole(rule, rule.operands[2][1]);
}

bool CombineOp::isLinearIn(ArrayRef<bool> marked) {
  return !marked[1] && !marked[2];
}

SmallVector<Value> CombineOp::buildGradients(TensorBuilder &b, Value grad,
                                             ArrayRef<bool> wanted) {
  grad = b.convert(grad, getElementTypeOrSelf(getInput()));
  return {DispatchOp::create(b, getInput().getType(), grad, getPlaces(),
                             getSources()),
          Value(), Value()};
}

OpCost CombineOp::getCost() { return {.bytes = getTouchedBytes(*this)}; }

//===----------------------------------------------------------------------===//
// GroupedContractOp
//===----------------------------------------------------------------------===//

bool oslo::sumsRows(GroupedContractOp op) {
  Indices indices = op.getParsedIndices();
  return indices.result.take_front() != indices.operands[0].take_front();
}

GroupedMatrices oslo::getMatrices(GroupedContractOp op) {
  Indices indices = op.getParsedIndices();
  StringRef rows = indices.result, weights = indices.operands[1];
  if (sumsRows(op))
    std::swap(rows, weights);
  GroupedMatrices matrices{indices.operands[0].substr(kRowDims).str(),
                           rows.substr(kRowDims).str()};
  matrices.transposed = weights.substr(1) != matrices.first + matrices.second;
  return matrices;
}

/// With the experts as one block, it is a contraction.
static RankedTensorType asOneBlock(Value weights) {
  RankedTensorType type = getTensorType(weights);
  return type.getRank() > 0 ? withExtent(type, 0, 1) : type;
}

static LogicalResult verifyIndices(GroupedContractOp op) {
  Indices indices = op.getParsedIndices();
  if (indices.operands.size() == 2 && indices.operands[0].size() >= kRowDims) {
    std::string rows = indices.operands[0].take_front(kRowDims).str();
    auto [first, second, transposed] = getMatrices(op);
    std::string weights =
        rows[1] + (transposed ? second + first : first + second);
    std::string other = rows + second, all = other + first;
    if (sumsRows(op))
      std::swap(weights, other);
    llvm::sort(all);
    if (indices.operands[1] == weights && indices.result == other &&
        std::ranges::adjacent_find(all) == all.end())
      return success();
  }
  return op.emitOpError() << "has indices \"" << op.getIndices()
                          << "\", wanted the likes of \"bgrd,gfd->bgrf\" or "
                             "\"bgrf,bgrd->gfd\"";
}

LogicalResult GroupedContractOp::verify() {
  if (failed(verifyIndices(*this)))
    return failure();
  Indices indices = getParsedIndices();
  Value rows = getResult(), weights = getRhs();
  StringRef rowsTerm = indices.result, weightsTerm = indices.operands[1];
  if (sumsRows(*this)) {
    std::swap(rows, weights);
    std::swap(rowsTerm, weightsTerm);
  }
  StringRef terms[] = {indices.operands[0], rowsTerm, weightsTerm,
                       rowsTerm.take_front(kRowDims)};
  RankedTensorType types[] = {getLhs().getType(), getTensorType(rows),
                              asOneBlock(weights), getGroups().getType()};
  llvm::SmallDenseMap<char, int64_t> extents;
  for (auto [term, type] : llvm::zip_equal(terms, types)) {
    if (std::ssize(term) != type.getRank())
      return emitOpError() << "names " << term.size() << " indices in \""
                           << term << "\" for a rank of " << type.getRank();
    for (auto [index, extent] : llvm::zip_equal(term, type.getShape()))
      if (extents.try_emplace(index, extent).first->second != extent)
        return emitOpError()
               << "gives index '" << Twine(index) << "' the extents "
               << extents[index] << " and " << extent;
  }
  if (getInto() && !sumsRows(*this))
    return emitOpError("adds into rows, wanted it to add into weights");
  return verifyProductTypes(*this);
}

ShardingRule GroupedContractOp::getShardingRule() {
  Indices indices = getParsedIndices();
  indices.operands.push_back(indices.operands[0].take_front(kRowDims));
  indices.operands.push_back(indices.result);
  ShardingRule rule =
      ShardingRule::fromTerms(*this, indices.operands, indices.result);
  return keepBlocksWhole(rule, rule.operands[0][1]);
}

bool GroupedContractOp::isLinearIn(ArrayRef<bool> marked) {
  return marked[0] != marked[1] && !marked[2] && (!getInto() || marked[3]);
}

SmallVector<Value> GroupedContractOp::buildGradients(TensorBuilder &b,
                                                     Value grad,
                                                     ArrayRef<bool> wanted) {
  Indices indices = getParsedIndices();
  SmallVector<Value> grads(wanted.size(), grad);
  grad = b.convert(grad, getElementTypeOrSelf(getLhs()));
  struct Term {
    StringRef indices;
    Value tensor;
  };
  Term lhs{indices.operands[0], getLhs()}, rhs{indices.operands[1], getRhs()};
  Term result{indices.result, grad};
  auto build = [&](Term rows, Term other, Term like) -> Value {
    return GroupedContractOp::create(
        b, like.tensor.getType(),
        Indices::join({rows.indices, other.indices}, like.indices), rows.tensor,
        other.tensor, getGroups(), /*into=*/Value(), getFilled());
  };
  if (wanted[0])
    grads[0] =
        sumsRows(*this) ? build(rhs, result, lhs) : build(result, rhs, lhs);
  if (wanted[1])
    grads[1] = build(lhs, result, rhs);
  grads[2] = Value();
  return grads;
}

OpCost GroupedContractOp::getCost() {
  double filled = getFilled().convertToDouble(), flops = 2 * filled;
  for (const ShardingRule::Factor &factor : getShardingRule().factors)
    flops *= static_cast<double>(factor.extent);
  Type rows = sumsRows(*this) ? getRhs().getType() : getType();
  auto rowBytes = double(getByteSize(getLhs().getType()) + getByteSize(rows));
  return {.productFlops = flops,
          .bytes = getTouchedBytes(*this) - (1 - filled) * rowBytes};
}

//===----------------------------------------------------------------------===//
// Routing
//===----------------------------------------------------------------------===//

Routing::Routing(TensorBuilder &b, Value choices, int64_t experts,
                 int64_t capacity)
    : b(b) {
  Type rows = getRowsType(getTensorType(choices));
  route = RouteOp::create(b, choices.getType(), rows, rows, choices, experts,
                          capacity);
}

Value Routing::dispatch(Value input, int64_t leadingDims) const {
  ArrayRef<int64_t> rows = route.getSources().getType().getShape();
  return DispatchOp::create(b, withLeadingDims(input, leadingDims, rows), input,
                            route.getPlaces(), route.getSources());
}

Value Routing::dispatch(Value tokens) const { return dispatch(tokens, 2); }

Value Routing::dispatchEach(Value choices) const {
  return dispatch(choices, 3);
}

Value Routing::contract(StringRef indices, Value rows, Value weights) const {
  Indices parsed(indices);
  SmallVector<int64_t> shape =
      parsed.getShape(parsed.result, {rows.getType(), asOneBlock(weights)});
  return GroupedContractOp::create(b, getTensorType(rows).clone(shape), indices,
                                   rows, weights, route.getGroups(),
                                   /*into=*/Value(), APFloat(1.0));
}

Value Routing::combine(Value rows) const {
  ArrayRef<int64_t> tokens = route.getPlaces().getType().getShape().drop_back();
  return CombineOp::create(b, withLeadingDims(rows, kRowDims, tokens), rows,
                           route.getPlaces(), route.getSources());
}
