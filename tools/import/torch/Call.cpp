//===- Call.cpp - The arguments of one call of an op ----------------------===//

#include "tools/import/torch/Call.h"

#include "tools/import/torch/Environment.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::torch;

Call::Call(Environment &environment, const Node &node)
    : b(environment.b), environment(environment), node(node),
      op(getTableName(node)) {}

StringRef Call::getOp() const { return op; }
StringRef Call::getOverload() const { return node.overload; }

bool Call::isOneOf(StringRef ops) const {
  return llvm::is_contained(llvm::split(ops, ' '), op);
}

const Argument *Call::find(StringRef name) const {
  for (const auto &[given, argument] : node.inputs)
    if (argument.kind != Argument::None &&
        llvm::is_contained(llvm::split(name, '|'), given))
      return &argument;
  return nullptr;
}

const Argument &Call::get(StringRef name) {
  static const Argument none;
  const Argument *argument = find(name);
  return b.require(argument, "has no argument '{0}'", name) ? *argument : none;
}

bool Call::has(StringRef name) const { return find(name); }

bool Call::isNumber(StringRef name) const {
  return has(name) && environment.getNumber(*find(name));
}

bool Call::isComplex(StringRef name) const {
  return has(name) && environment.isComplex(*find(name));
}

bool Call::givesComplex() const {
  return !node.outputs.empty() && environment.isComplex(node.outputs[0]);
}

Value Call::toTensor(const Argument &argument, StringRef name) {
  if (std::optional<Number> number = environment.getNumber(argument)) {
    Type types[] = {b.getI1Type(), b.getI32Type(), b.getF32Type()};
    return b.full({}, types[number->kind], number->value);
  }
  Datum *datum = environment.lookup(argument);
  Value value;
  if (argument.kind == Argument::ComplexLiteral)
    value = b.literal(2, b.getF32Type(),
                      {argument.number.value, argument.imaginary});
  else if (b.require(datum && datum->tensor, "needs a tensor as '{0}'", name))
    value = datum->tensor->read(b);
  else
    return b.scalar(0);
  return seeComplex && environment.isComplex(argument) ? seeComplex(value)
                                                       : value;
}

double Call::toNumber(const Argument &argument, StringRef name) {
  std::optional<Number> number = environment.getNumber(argument);
  b.require(number.has_value(),
            "needs as '{0}' a number that does not depend on data", name);
  return number ? number->value : 1;
}

Value Call::tensor(StringRef name) { return toTensor(get(name), name); }

Value Call::self() {
  return tensor(node.inputs.empty() ? StringRef("self") : node.inputs[0].first);
}

Value Call::optionalTensor(StringRef name) {
  return has(name) ? tensor(name) : Value();
}

static ArrayRef<Argument> getItems(const Argument *argument) {
  if (!argument)
    return {};
  return argument->kind == Argument::List ? ArrayRef(argument->items)
                                          : *argument;
}

SmallVector<Value> Call::tensors(StringRef name, bool allowNone) {
  SmallVector<Value> values;
  for (const Argument &item : getItems(&get(name)))
    values.push_back(allowNone && item.kind == Argument::None
                         ? Value()
                         : toTensor(item, name));
  return values;
}

double Call::number(StringRef name, std::optional<double> usual) {
  return usual && !has(name) ? *usual : toNumber(get(name), name);
}

int64_t Call::integer(StringRef name, std::optional<int64_t> usual) {
  return usual && !has(name) ? *usual : toInteger(number(name));
}

bool Call::forcesEvaluation() const { return environment.forcesEvaluation; }

bool Call::clampsStrictly() const { return environment.clampsStrictly; }

bool Call::flag(StringRef name, bool usual) { return number(name, usual) != 0; }

StringRef Call::text(StringRef name, StringRef usual) {
  return has(name) ? find(name)->text : usual;
}

SmallVector<double> Call::numbers(StringRef name) {
  SmallVector<double> values;
  for (const Argument &item : getItems(find(name)))
    values.push_back(toNumber(item, name));
  return values;
}

Extents Call::integers(StringRef name) {
  return Extents(llvm::map_range(numbers(name), toInteger));
}

Extents Call::integers(StringRef name, int64_t count,
                       std::optional<int64_t> usual) {
  Extents values = integers(name);
  if (values.empty() && usual)
    values = {*usual};
  count = std::max<int64_t>(count, 0);
  if (values.size() == 1)
    return Extents(count, values[0]);
  b.require(std::ssize(values) == count, "has {0} values for '{1}', wanted {2}",
            values.size(), name, count);
  values.resize(count, 1);
  return values;
}

int64_t Call::dim(Value tensor, StringRef name, std::optional<int64_t> usual) {
  return b.resolveDim(integer(name, usual), rankOf(tensor));
}

Type Call::getResultElement() {
  const TensorInfo *info =
      node.outputs.empty() ? nullptr : environment.getInfo(node.outputs[0]);
  return info ? getElementType(b, info->type) : b.getF32Type();
}

Extents Call::getCreatedShape() {
  return has("size") ? integers("size") : Extents(shapeOf(self()));
}

int64_t Call::countResults() const { return std::ssize(node.outputs); }

int64_t Call::takeSite() { return environment.nextSite++; }

Value Call::getChosenRows() const {
  for (Datum *operand : environment.getOperands(node))
    if (operand->chosen)
      return operand->chosen;
  return {};
}

void Call::write(StringRef name, Value value) {
  environment.write(get(name), value);
}

Value Call::unsupportedResult(Extents shape, StringRef problem) {
  return environment.b.standIn(b.typeOf(shape, b.getF32Type()), {}, problem);
}
