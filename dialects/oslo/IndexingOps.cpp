//===- IndexingOps.cpp - Constants, lookups and running sums --------------===//

#include "dialects/oslo/TensorBuilder.h"

using namespace mlir;
using namespace oslo;

namespace {
/// What a gather and its transpose share: `rows` are the entries of `table`
/// that `positions` name along `dim`. All three start with the same `batch`
/// dimensions.
struct Lookup {
  RankedTensorType table, positions, rows;
  int64_t dim, batch;

  LogicalResult verify(Operation *op) const {
    if (dim >= table.getRank())
      return op->emitOpError() << "indexes dimension " << dim
                               << " of a tensor of rank " << table.getRank();
    if (batch > dim)
      return op->emitOpError() << "has " << batch << " batch dimensions, but "
                               << "indexes dimension " << dim;
    if (positions.getShape().take_front(batch) !=
        table.getShape().take_front(batch))
      return op->emitOpError()
             << "has positions " << positions << ", wanted "
             << "the first " << batch << " extents of " << table;
    SmallVector<int64_t> shape(table.getShape().take_front(dim));
    llvm::append_range(shape, positions.getShape().drop_front(batch));
    llvm::append_range(shape, table.getShape().drop_front(dim + 1));
    if (rows.getShape() != ArrayRef(shape))
      return op->emitOpError() << "has " << rows << " where its table and "
                               << "positions give " << rows.clone(shape);
    return success();
  }

  std::string getTableTerm() const { return Indices::ofRank(table.getRank()); }
  std::string getPositionsTerm() const {
    return Indices::ofRank(table.getRank() + positions.getRank())
        .erase(batch, table.getRank());
  }
  std::string getRowsTerm() const {
    return getTableTerm().replace(dim, 1, getPositionsTerm().substr(batch));
  }

  OpCost getCost(double rowPasses) const {
    return {.bytes = rowPasses * static_cast<double>(getByteSize(rows)) +
                     static_cast<double>(getByteSize(positions))};
  }
};
} // namespace

static bool dependsOnNoData(Value value) {
  auto op = value.getDefiningOp<ShardableOp>();
  return op && llvm::all_of(op->getOperands(), dependsOnNoData);
}

/// Fixed positions resample a dimension, as a flip or an interpolation does.
/// There may be a few for each element, as for the taps of a patch.
static void linkResampled(ShardingRule &rule, Value positions, int64_t dim,
                          int64_t batch) {
  constexpr int64_t kMaxTaps = 64;
  ArrayRef<int64_t> shape = getTensorType(positions).getShape();
  if (batch == 0 && !shape.empty() &&
      llvm::product_of(shape.drop_front()) <=
          std::clamp<int64_t>(shape.front() - 1, 1, kMaxTaps) &&
      dependsOnNoData(positions))
    rule.links.push_back({{/*inResult=*/false, /*tensor=*/0, unsigned(dim)},
                          {/*inResult=*/true, /*tensor=*/0, unsigned(dim)}});
}

//===----------------------------------------------------------------------===//
// IotaOp
//===----------------------------------------------------------------------===//

LogicalResult IotaOp::verify() {
  if (getType().getRank() != 1 || !getType().getElementType().isInteger(32))
    return emitOpError() << "yields " << getType()
                         << ", wanted a vector of i32";
  return success();
}

ShardingRule IotaOp::getShardingRule() {
  ShardingRule rule = ShardingRule::fromTerms(*this, {}, {"a"});
  rule.positions = {.inResult = true, .tensor = 0, .factor = 0};
  return rule;
}

bool IotaOp::isLinearIn(ArrayRef<bool> marked) { return false; }

SmallVector<Value> IotaOp::buildGradients(TensorBuilder &b, Value grad,
                                          ArrayRef<bool> wanted) {
  return {};
}

OpCost IotaOp::getCost() { return {.bytes = getTouchedBytes(*this)}; }

//===----------------------------------------------------------------------===//
// ConstantOp
//===----------------------------------------------------------------------===//

ParseResult ConstantOp::parse(OpAsmParser &parser, OperationState &result) {
  ElementsAttr &value = result.getOrAddProperties<Properties>().value;
  if (parser.parseOptionalAttrDict(result.attributes) ||
      parser.parseAttribute(value))
    return failure();
  result.addTypes(value.getType());
  return success();
}

void ConstantOp::print(OpAsmPrinter &printer) {
  printer.printOptionalAttrDict((*this)->getAttrs(), {getValueAttrName()});
  printer << ' ' << getValueAttr();
}

LogicalResult ConstantOp::verify() {
  if (!isa<DenseIntOrFPElementsAttr>(getValue()))
    return emitOpError("holds no dense data; write it as dense<...>");
  Type held = getValue().getType();
  if (held != getType())
    return emitOpError() << "yields " << getType() << ", but holds " << held;
  if (getType().getElementType() != getScalarType(getType()))
    return emitOpError() << "holds " << getType().getElementType()
                         << ", wanted f32, i32 or i1";
  return success();
}

/// Every rank has all of the data, and looks its shard up.
ShardingRule ConstantOp::getShardingRule() {
  std::string whole(getType().getRank(), '_');
  return ShardingRule::fromTerms(*this, {}, StringRef(whole));
}

bool ConstantOp::isLinearIn(ArrayRef<bool> marked) { return false; }

SmallVector<Value> ConstantOp::buildGradients(TensorBuilder &b, Value grad,
                                              ArrayRef<bool> wanted) {
  return {};
}

OpCost ConstantOp::getCost() { return {.bytes = getTouchedBytes(*this)}; }

//===----------------------------------------------------------------------===//
// GatherOp
//===----------------------------------------------------------------------===//

static Lookup getLookup(GatherOp op) {
  return {op.getTable().getType(), op.getPositions().getType(), op.getType(),
          op.getDim(), op.getBatch()};
}

LogicalResult GatherOp::verify() {
  Type element = getTable().getType().getElementType();
  if (element != getType().getElementType())
    return emitOpError() << "yields " << getType().getElementType()
                         << " from a table of " << element;
  return getLookup(*this).verify(*this);
}

ShardingRule GatherOp::getShardingRule() {
  Lookup lookup = getLookup(*this);
  std::string table = lookup.getTableTerm();
  // Only floats can be partial sums.
  if (!isFloatTensor(getTable()))
    table[getDim()] = '_';
  ShardingRule rule = ShardingRule::fromTerms(
      *this, {table, lookup.getPositionsTerm()}, {lookup.getRowsTerm()});
  rule.positions = {.tensor = 1, .factor = rule.operands[0][getDim()]};
  linkResampled(rule, getPositions(), getDim(), getBatch());
  return rule;
}

bool GatherOp::isLinearIn(ArrayRef<bool> marked) { return !marked[1]; }

SmallVector<Value> GatherOp::buildGradients(TensorBuilder &b, Value grad,
                                            ArrayRef<bool> wanted) {
  Value positions = getPositions();
  if (IntegerAttr frozen = getFrozenAttr())
    positions = b.map(positions, [&](ScalarBuilder &s) {
      return s[0].equals(s.i32(frozen.getInt())).select(s.i32(-1), s[0]);
    });
  int64_t extent = getTable().getType().getDimSize(getDim());
  return {
      b.scatter(Reduction::Sum, grad, positions, extent, getDim(), getBatch()),
      Value()};
}

OpCost GatherOp::getCost() { return getLookup(*this).getCost(/*rowPasses=*/2); }

//===----------------------------------------------------------------------===//
// ScatterAddOp and ScatterMaxOp
//===----------------------------------------------------------------------===//

static Lookup getLookup(ScatterOp op) {
  return {getTensorType(op->getResult(0)), getTensorType(op.getPositions()),
          getTensorType(op.getUpdates()), op.getDim(), op.getBatch()};
}

static LogicalResult verifyScatter(ScatterOp op) {
  Lookup lookup = getLookup(op);
  if (!lookup.table.getElementType().isF32())
    return op.emitOpError() << "yields " << lookup.table << ", wanted f32";
  if (op.getInto() && op.getInto().getType() != lookup.table)
    return op.emitOpError() << "scatters into " << op.getInto().getType()
                            << ", wanted " << lookup.table;
  return lookup.verify(op);
}

static ShardingRule getScatterRule(ScatterOp op) {
  Lookup lookup = getLookup(op);
  std::string table = lookup.getTableTerm();
  ShardingRule rule = ShardingRule::fromTerms(
      op, {lookup.getRowsTerm(), lookup.getPositionsTerm(), table}, {table});
  rule.positions = {.tensor = 1, .factor = rule.results[0][op.getDim()]};
  rule.reduction = op.getKind();
  linkResampled(rule, op.getPositions(), op.getDim(), op.getBatch());
  return rule;
}

static OpCost getScatterCost(ScatterOp op) {
  return getLookup(op).getCost(/*rowPasses=*/3);
}

/// The entry of `table` that each update of `op` goes to.
static Value gatherBack(TensorBuilder &b, ScatterOp op, Value table) {
  return b.gather(table, op.getPositions(), op.getDim(), /*frozen=*/{},
                  op.getBatch());
}

LogicalResult ScatterAddOp::verify() { return verifyScatter(*this); }

ShardingRule ScatterAddOp::getShardingRule() { return getScatterRule(*this); }

bool ScatterAddOp::isLinearIn(ArrayRef<bool> marked) {
  return marked[0] && !marked[1] && (!getInto() || marked[2]);
}

SmallVector<Value> ScatterAddOp::buildGradients(TensorBuilder &b, Value grad,
                                                ArrayRef<bool> wanted) {
  SmallVector<Value> grads(wanted.size(), grad);
  grads[0] = gatherBack(b, *this, grad);
  return grads;
}

OpCost ScatterAddOp::getCost() { return getScatterCost(*this); }

LogicalResult ScatterMaxOp::verify() { return verifyScatter(*this); }

ShardingRule ScatterMaxOp::getShardingRule() { return getScatterRule(*this); }

bool ScatterMaxOp::isLinearIn(ArrayRef<bool> marked) { return false; }

SmallVector<Value> ScatterMaxOp::buildGradients(TensorBuilder &b, Value grad,
                                                ArrayRef<bool> wanted) {
  auto isEqual = [](ScalarBuilder &s) { return s[0].equals(s[1]).toFloat(); };
  auto multiply = [](ScalarBuilder &s) { return s[0] * s[1]; };
  Value isMax =
      b.map({getUpdates(), gatherBack(b, *this, getResult())}, isEqual);
  Value ties = b.scatter(Reduction::Sum, isMax, getPositions(),
                         getType().getDimSize(getDim()), getDim(), getBatch());
  Value staysMax;
  if (getInto()) {
    staysMax = b.map({getInto(), getResult()}, isEqual);
    ties = b.add(ties, staysMax);
  }
  Value share = b.map(
      {grad, ties}, [](ScalarBuilder &s) { return s[0] / s[1].max(s.f32(1)); });

  SmallVector<Value> grads(wanted.size());
  grads[0] = b.map({isMax, gatherBack(b, *this, share)}, multiply);
  if (getInto())
    grads[2] = b.map({staysMax, share}, multiply);
  return grads;
}

OpCost ScatterMaxOp::getCost() { return getScatterCost(*this); }

//===----------------------------------------------------------------------===//
// CumsumOp
//===----------------------------------------------------------------------===//

static LogicalResult verifyKeepsType(Operation *op) {
  Type given = op->getOperand(0).getType(), found = op->getResult(0).getType();
  if (given != found)
    return op->emitOpError() << "yields " << found << ", wanted " << given;
  return success();
}

LogicalResult CumsumOp::verify() {
  if (getDim() >= getType().getRank())
    return emitOpError() << "sums along dimension " << getDim()
                         << " of a tensor of rank " << getType().getRank();
  if (getType().getElementType().isInteger(1))
    return emitOpError("sums i1, wanted floats or i32");
  return verifyKeepsType(*this);
}

SmallVector<Value> CumsumOp::buildGradients(TensorBuilder &b, Value grad,
                                            ArrayRef<bool> wanted) {
  return {b.cumsum(grad, getDim(), !getReverse())};
}

/// Each step doubles the run of elements that a sum covers. So all elements are
/// computed side by side, and rounding errors grow with the logarithm alone.
SmallVector<Value> CumsumOp::expand(TensorBuilder &b) {
  int64_t dim = getDim(), extent = getType().getDimSize(dim);
  Value sums = b.convert(getInput(), getScalarType(getType()));
  for (int64_t run = 1; run < extent; run *= 2) {
    Value others = b.slice(sums, dim, getReverse() ? run : 0, extent - run);
    sums = b.add(sums, b.pad(others, dim, getReverse() ? 0 : run, extent));
  }
  return {b.convert(sums, getType().getElementType())};
}

//===----------------------------------------------------------------------===//
// StopGradientOp
//===----------------------------------------------------------------------===//

LogicalResult StopGradientOp::verify() { return verifyKeepsType(*this); }

SmallVector<Value> StopGradientOp::buildGradients(TensorBuilder &b, Value grad,
                                                  ArrayRef<bool> wanted) {
  return {Value()};
}

SmallVector<Value> StopGradientOp::expand(TensorBuilder &b) {
  return {getInput()};
}
