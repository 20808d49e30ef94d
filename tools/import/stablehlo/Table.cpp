//===- Table.cpp - Rows, and what they read of an op ----------------------===//

#include "tools/import/stablehlo/Table.h"

#include "passes/simplify/Formula.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::stablehlo;

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

RankedTensorType stablehlo::translateType(Type source) {
  auto type = dyn_cast<RankedTensorType>(source);
  if (type && isComplex(type)) {
    Extents shape(type.getShape());
    shape.push_back(2);
    type = type.clone(shape, Float32Type::get(source.getContext()));
  }
  if (!type || !type.hasStaticShape() || !type.getElementType().isIntOrFloat())
    return {};
  Builder builder(source.getContext());
  Type element = type.getElementType();
  element = element.isFloat()
                ? Type(builder.getF32Type())
                : builder.getIntegerType(element.isInteger(1) ? 1 : 32);
  auto filled = llvm::map_to_vector(
      type.getShape(), [](int64_t extent) { return extent ? extent : 1; });
  return hasValidShape(RankedTensorType::get(filled, element))
             ? RankedTensorType::get(type.getShape(), element)
             : nullptr;
}

std::optional<double> stablehlo::getSplat(Value value) {
  return Formula(value, Indices::ofRank(rankOf(value))).getConstant();
}

Value stablehlo::stripViews(Value value) {
  auto map = value.getDefiningOp<MapOp>();
  if (value.getDefiningOp<ReshapeOp>() ||
      (map && map.getNumOperands() == 1 &&
       isa<BlockArgument>(map.getYielded())))
    return stripViews(value.getDefiningOp()->getOperand(0));
  return value;
}

//===----------------------------------------------------------------------===//
// Call
//===----------------------------------------------------------------------===//

Value Call::operator[](unsigned operand) const {
  if (b.require(operand < operands.size(), "has {0} operands, wanted more",
                operands.size()))
    return operands[operand];
  return b.scalar(0);
}

Attribute Call::attribute(StringRef name) const {
  auto lookUp = [](Attribute holder, StringRef key) {
    auto dictionary = dyn_cast_or_null<DictionaryAttr>(holder);
    return dictionary ? dictionary.get(key) : Attribute();
  };
  Attribute properties = op.getPropertiesAsAttribute();
  for (Attribute holder : {properties, Attribute(op.getAttrDictionary()),
                           lookUp(properties, "composite_attributes")})
    if (Attribute found = lookUp(holder, name))
      return found;
  return {};
}

StringRef Call::text(StringRef name) const {
  Attribute found = attribute(name);
  if (auto opaque = dyn_cast_or_null<OpaqueAttr>(found))
    return opaque.getAttrData();
  auto string = dyn_cast_or_null<StringAttr>(found);
  return string ? string.getValue() : "";
}

/// Small enough for sums and products of two not to overflow.
static int64_t checkSize(ArrayBuilder &b, StringRef name, int64_t value) {
  return b.require(llvm::isInt<32>(value), "has {0} in {1}, which is too large",
                   value, name)
             ? value
             : 0;
}

int64_t Call::integer(StringRef name, std::optional<int64_t> usual) const {
  auto found = dyn_cast_or_null<IntegerAttr>(attribute(name));
  if (found)
    return checkSize(b, name,
                     found.getValue().trySExtValue().value_or(INT64_MAX));
  b.require(usual.has_value(), "has no integer {0}", name);
  return usual.value_or(0);
}

Extents Call::integers(StringRef name) const {
  Attribute found = attribute(name);
  Extents values;
  if (auto array = dyn_cast_or_null<DenseI64ArrayAttr>(found))
    llvm::append_range(values, array.asArrayRef());
  else if (auto flags = dyn_cast_or_null<DenseBoolArrayAttr>(found))
    llvm::append_range(values, flags.asArrayRef());
  else if (auto dense = dyn_cast_or_null<DenseIntElementsAttr>(found);
           dense && llvm::isUInt<8>(dense.getNumElements()))
    for (const APInt &value : dense)
      values.push_back(value.trySExtValue().value_or(INT64_MAX));
  else
    b.require(!found, "has a {0} that is no list of integers", name);
  for (int64_t &value : values)
    value = checkSize(b, name, value);
  return values;
}

Extents Call::integers(StringRef name, int64_t count,
                       std::optional<int64_t> usual) const {
  if (usual && !attribute(name))
    return Extents(count, *usual);
  Extents values = integers(name);
  b.require(std::ssize(values) == count, "has {0} numbers in {1}, wanted {2}",
            values.size(), name, count);
  values.resize(count, 1);
  return values;
}

Extents Call::field(StringRef name, StringRef key) const {
  StringRef rest = text(name).split('<').second;
  while (!rest.empty()) {
    auto [found, value] = rest.split('=');
    bool isList = value.ltrim().starts_with("[");
    std::tie(value, rest) = value.split(isList ? ']' : ',');
    if (found.trim(", ") != key)
      continue;
    Extents values;
    for (StringRef number : llvm::split(value.trim("[> "), ','))
      if (int32_t parsed = 0;
          !number.empty() &&
          b.require(!number.trim().getAsInteger(10, parsed),
                    "has \"{0}\" in {1}, wanted an integer", number, key))
        values.push_back(parsed);
    return values;
  }
  return {};
}

StringRef Call::getCombiner() const {
  if (op.getNumRegions() != 1 || !op.getRegion(0).hasOneBlock())
    return "";
  Block &body = op.getRegion(0).front();
  if (body.getNumArguments() != 2 || body.empty() ||
      body.back().getNumOperands() != 1)
    return "";
  Value result = body.back().getOperand(0);
  if (result == body.getArgument(1))
    return "second";
  Operation *combiner = result.getDefiningOp();
  SmallVector<Value> arguments(body.getArguments());
  if (combiner && std::ranges::is_permutation(
                      llvm::to_vector(combiner->getOperands()), arguments))
    return combiner->getName().getStringRef();
  return "";
}

//===----------------------------------------------------------------------===//
// Table
//===----------------------------------------------------------------------===//

const Table &Table::get() {
  static const Table table = [] {
    Table all;
    for (auto add :
         {addComplexOps, addControlOps, addElementwiseOps, addIndexingOps,
          addReductionOps, addShapeOps, addWindowOps})
      add(all);
    return all;
  }();
  return table;
}

void Table::add(StringRef ops, const Row &row) {
  for (StringRef op : llvm::split(ops, ' '))
    rows[(op.contains('.') ? "" : "stablehlo.") + op.str()] = row;
}

const Table::Row *Table::find(StringRef op) const {
  auto row = rows.find(op);
  return row == rows.end() ? nullptr : &row->second;
}
