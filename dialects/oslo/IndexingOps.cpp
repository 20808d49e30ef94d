//===- IndexingOps.cpp - Iota, gather and scatter -------------------------===//

#include "dialects/oslo/TensorBuilder.h"

using namespace mlir;
using namespace oslo;

namespace {
/// What a gather and its transpose share: `rows` are the entries of `table`
/// that `positions` name along `dim`.
struct Lookup {
  RankedTensorType table, positions, rows;
  int64_t dim;

  LogicalResult verify(Operation *op) const {
    if (dim >= table.getRank())
      return op->emitOpError() << "indexes dimension " << dim
                               << " of a tensor of rank " << table.getRank();
    SmallVector<int64_t> shape(table.getShape().take_front(dim));
    llvm::append_range(shape, positions.getShape());
    llvm::append_range(shape, table.getShape().drop_front(dim + 1));
    if (rows.getShape() != ArrayRef(shape))
      return op->emitOpError() << "has " << rows << " where its table and "
                               << "positions give " << rows.clone(shape);
    return success();
  }

  std::string getTableTerm() const { return Indices::ofRank(table.getRank()); }
  std::string getPositionsTerm() const {
    return Indices::ofRank(table.getRank() + positions.getRank())
        .substr(table.getRank());
  }
  std::string getRowsTerm() const {
    return getTableTerm().replace(dim, 1, getPositionsTerm());
  }

  OpCost getCost(double rowPasses) const {
    return {.bytes = rowPasses * static_cast<double>(getByteSize(rows)) +
                     static_cast<double>(getByteSize(positions))};
  }
};
} // namespace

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
// GatherOp
//===----------------------------------------------------------------------===//

static Lookup getLookup(GatherOp op) {
  return {op.getTable().getType(), op.getPositions().getType(), op.getType(),
          op.getDim()};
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
  return {ScatterAddOp::create(b, getTable().getType().clone(b.getF32Type()),
                               grad, positions, /*into=*/Value(), getDim()),
          Value()};
}

OpCost GatherOp::getCost() { return getLookup(*this).getCost(/*rowPasses=*/2); }

//===----------------------------------------------------------------------===//
// ScatterAddOp
//===----------------------------------------------------------------------===//

static Lookup getLookup(ScatterAddOp op) {
  return {op.getType(), op.getPositions().getType(), op.getUpdates().getType(),
          op.getDim()};
}

LogicalResult ScatterAddOp::verify() {
  if (!getType().getElementType().isF32())
    return emitOpError() << "yields " << getType() << ", wanted sums in f32";
  if (getInto() && getInto().getType() != getType())
    return emitOpError() << "adds into " << getInto().getType() << ", wanted "
                         << getType();
  return getLookup(*this).verify(*this);
}

ShardingRule ScatterAddOp::getShardingRule() {
  Lookup lookup = getLookup(*this);
  std::string table = lookup.getTableTerm();
  ShardingRule rule = ShardingRule::fromTerms(
      *this, {lookup.getRowsTerm(), lookup.getPositionsTerm(), table}, {table});
  rule.positions = {.tensor = 1, .factor = rule.results[0][getDim()]};
  return rule;
}

bool ScatterAddOp::isLinearIn(ArrayRef<bool> marked) {
  return marked[0] && !marked[1] && (!getInto() || marked[2]);
}

SmallVector<Value> ScatterAddOp::buildGradients(TensorBuilder &b, Value grad,
                                                ArrayRef<bool> wanted) {
  SmallVector<Value> grads(wanted.size(), grad);
  grads[0] = b.gather(grad, getPositions(), getDim());
  return grads;
}

OpCost ScatterAddOp::getCost() {
  return getLookup(*this).getCost(/*rowPasses=*/3);
}
