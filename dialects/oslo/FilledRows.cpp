//===- FilledRows.cpp - Maps that may skip empty rows ---------------------===//

#include "dialects/oslo/FilledRows.h"

using namespace mlir;
using namespace oslo;

constexpr StringLiteral kFilledAttr = "oslo.filled";

void oslo::limitToFilledRows(MapOp map, FilledRows rows) {
  Indices indices = map.getParsedIndices();
  indices.operands.truncate(map.getNumOperands());
  indices.operands.push_back(
      indices.result.take_front(getTensorType(rows.marks).getRank()));
  map.setIndices(Indices::join(indices.operands, indices.result));
  map.getInputsMutable().append(rows.marks);
  Builder b(map);
  map.getBody()->addArgument(b.getI32Type(), map.getLoc());
  map->setAttr(kFilledAttr, b.getF64FloatAttr(rows.share));
}

Value oslo::copyFilledRows(TensorBuilder &b, Value tensor, FilledRows rows) {
  OpBuilder::InsertionGuard guard(b);
  std::string term = Indices::ofRank(getTensorType(tensor).getRank());
  auto copy = MapOp::create(b, tensor.getType(),
                            Indices::join(StringRef(term), term), tensor);
  Block *body = b.createBlock(&copy.getRegion(), {},
                              getScalarType(tensor.getType()), b.getLoc());
  YieldOp::create(b, body->getArgument(0));
  limitToFilledRows(copy, rows);
  return copy;
}

/// Of a limited map, or of a reduction within each of its rows.
static std::optional<FilledRows> getFilledRows(Value tensor) {
  tensor = skipReshapes(tensor);
  if (auto reduction = tensor.getDefiningOp<ReduceOp>()) {
    std::optional<FilledRows> rows = getFilledRows(reduction.getInput());
    Indices indices = reduction.getParsedIndices();
    bool keepsRows = rows &&
                     indices.operands.front().starts_with(indices.result) &&
                     reduction.getType().getNumElements() ==
                         getTensorType(rows->marks).getNumElements();
    return keepsRows ? rows : std::nullopt;
  }
  auto map = tensor.getDefiningOp<MapOp>();
  auto share = map ? map->getAttrOfType<FloatAttr>(kFilledAttr) : nullptr;
  if (!share || map.getInputs().empty())
    return std::nullopt;
  Value marks = map.getInputs().back();
  Indices indices = map.getParsedIndices();
  if (!getTensorType(marks).getElementType().isInteger(32) ||
      !indices.result.starts_with(indices.operands.back()))
    return std::nullopt;
  return FilledRows{skipReshapes(marks), share.getValueAsDouble()};
}

std::optional<FilledRows> oslo::findFilledRows(Block &body) {
  std::optional<FilledRows> all;
  for (Value result : body.back().getOperands()) {
    std::optional<FilledRows> rows = getFilledRows(result);
    if (!rows || (all && all->marks != rows->marks))
      return std::nullopt;
    all = rows;
  }
  return all;
}
