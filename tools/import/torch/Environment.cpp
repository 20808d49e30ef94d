//===- Environment.cpp - What the names in a graph stand for --------------===//

#include "tools/import/torch/Environment.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::torch;

Type oslo::torch::getElementType(Builder &b, runtime::StoredType type) {
  if (type == runtime::StoredType::Bool)
    return b.getI1Type();
  return isInteger(type) ? Type(b.getI32Type()) : b.getF32Type();
}

/// As add_ and __iand__ are.
static bool isInPlace(const Node &node) {
  StringRef op = node.op;
  return op.ends_with("__") ? op.starts_with("__i") && op != "__invert__"
                            : op.ends_with("_");
}

const Argument *oslo::torch::getWritten(const Node &node) {
  for (const auto &[name, argument] : node.inputs)
    if (name == "out" && argument.kind == Argument::Tensor)
      return &argument;
  return isInPlace(node) && !node.inputs.empty() ? &node.inputs[0].second
                                                 : nullptr;
}

std::string oslo::torch::getTableName(const Node &node) {
  std::string op = node.op;
  if (isInPlace(node))
    op.erase(op.ends_with("__") ? 2 : op.size() - 1, 1);
  return node.space == "aten" ? op : node.space + "::" + op;
}

Datum *Environment::lookup(const Argument &argument) {
  if (argument.kind != Argument::Tensor && argument.kind != Argument::Symbol)
    return nullptr;
  auto found = frame.data.find(argument.text);
  return found == frame.data.end() ? nullptr : &found->second;
}

std::optional<Number> Environment::getNumber(const Argument &argument) {
  if (argument.kind == Argument::Literal)
    return argument.number;
  Datum *datum = lookup(argument);
  return datum ? datum->number : std::nullopt;
}

const TensorInfo *Environment::getInfo(const Argument &argument) const {
  auto found = frame.graph->tensors.find(argument.text);
  return found == frame.graph->tensors.end() ? nullptr : &found->second;
}

bool Environment::isComplex(const Argument &argument) const {
  const TensorInfo *info = getInfo(argument);
  return argument.kind == Argument::ComplexLiteral || (info && info->isComplex);
}

bool Environment::hasComplex(const Node &node) const {
  auto holdsComplex = [&](const Argument &argument) {
    return isComplex(argument) ||
           llvm::any_of(argument.items,
                        [&](const Argument &item) { return isComplex(item); });
  };
  return llvm::any_of(node.outputs, holdsComplex) ||
         llvm::any_of(llvm::make_second_range(node.inputs), holdsComplex);
}

Datum Environment::getDatum(const Argument &argument) {
  Datum *datum = lookup(argument);
  return datum ? *datum : Datum{getNumber(argument), {}, {}};
}

Value Environment::read(StringRef name) {
  auto found = frame.data.find(name);
  if (found == frame.data.end() || !found->second.tensor)
    return {};
  return found->second.tensor->read(b);
}

void Environment::write(const Argument &argument, Value value) {
  Datum *datum = lookup(argument);
  if (!b.require(datum && datum->tensor,
                 "writes to something that is no tensor"))
    return;
  Value old = datum->tensor->read(b);
  value = b.broadcast(b.cast(value, elementOf(old)), shapeOf(old));
  if (!b.hasComplaint())
    datum->tensor->write(b, hasGradients ? value : b.stopGradient(value));
}

SmallVector<Datum *> Environment::getOperands(const Node &node) {
  SmallVector<Datum *> operands;
  for (const auto &[name, input] : node.inputs)
    for (const Argument &argument :
         input.kind == Argument::List ? ArrayRef(input.items) : input)
      if (Datum *datum = lookup(argument); datum && datum->tensor)
        operands.push_back(datum);
  return operands;
}
