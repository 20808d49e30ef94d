//===- Schema.cpp - Graphs and tensors from their JSON --------------------===//

#include "tools/import/torch/Schema.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace oslo::torch;
using oslo::runtime::StoredType;

//===----------------------------------------------------------------------===//
// Field
//===----------------------------------------------------------------------===//

void Field::complain(const Twine &wanted) const {
  if (problem->empty())
    *problem =
        ("'" + key + "' is " + (value ? "not " : "missing, wanted ") + wanted)
            .str();
}

template <typename T>
T Field::expect(std::optional<T> found, const char *wanted) const {
  if (!found)
    complain(wanted);
  return found.value_or(T());
}

Field Field::operator[](StringRef member) const {
  const json::Object *object = value ? value->getAsObject() : nullptr;
  return {object ? object->get(member) : nullptr, member, *problem};
}

int64_t Field::integer() const {
  return expect(value ? value->getAsInteger() : std::nullopt, "an integer");
}

int64_t Field::count() const {
  constexpr int64_t kMost = int64_t{1} << 56;
  if (int64_t found = integer(); found >= 0 && found <= kMost)
    return found;
  complain("a count of elements");
  return 0;
}

double Field::number() const {
  // Infinities and NaN are strings.
  double special = 0;
  if (isText() && to_float(text(), special))
    return special;
  return expect(value ? value->getAsNumber() : std::nullopt, "a number");
}

bool Field::flag() const {
  return expect(value ? value->getAsBoolean() : std::nullopt, "true or false");
}

StringRef Field::text() const {
  return expect(value ? value->getAsString() : std::nullopt, "a string");
}

std::vector<Field> Field::items() const {
  std::vector<Field> items;
  if (const json::Array *array = value ? value->getAsArray() : nullptr)
    for (const json::Value &item : *array)
      items.push_back({&item, key, *problem});
  else if (exists())
    complain("a list");
  return items;
}

std::vector<Field> Field::members() const {
  std::vector<Field> members;
  if (const json::Object *object = value ? value->getAsObject() : nullptr)
    for (const auto &[name, member] : *object)
      members.push_back({&member, name, *problem});
  else if (exists())
    complain("an object");
  sort(members, [](Field lhs, Field rhs) { return lhs.key < rhs.key; });
  return members;
}

Field Field::choice() const {
  std::vector<Field> all = members();
  if (all.size() == 1)
    return all.front();
  complain("an object of one member");
  return {nullptr, "", *problem};
}

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

std::vector<int64_t> TensorInfo::getExampleShape() const {
  std::vector<int64_t> shape;
  for (const Size &size : sizes)
    shape.push_back(size.example);
  return shape;
}

bool TensorInfo::isContiguous() const {
  uint64_t dense = 1;
  for (auto [size, stride] : llvm::zip(reverse(sizes), reverse(strides))) {
    if (size.example != 1 && uint64_t(stride) != dense)
      return false;
    dense *= size.example;
  }
  return true;
}

static StoredType readType(Field field) {
  using enum StoredType;
  constexpr std::pair<int64_t, StoredType> kTypes[] = {
      {1, U8},   {2, I8},   {3, I16}, {4, I32},   {5, I64},
      {6, F16},  {7, F32},  {8, F64}, {12, Bool}, {13, BF16},
      {28, U16}, {34, U32}, {35, U64}};
  for (auto [code, type] : kTypes)
    if (code == field.integer())
      return type;
  return Other;
}

static Size readSize(Field field) {
  Field size = field.choice();
  if (size.getKey() == "as_int")
    return {"", size.count()};
  Field hint = size["hint"]["as_int"];
  return {size["expr_str"].text().str(), hint.exists() ? hint.count() : 1};
}

static void splitIntoParts(TensorInfo &info, StoredType part) {
  info.isComplex = true;
  info.type = part;
  info.offset *= 2;
  for (int64_t &stride : info.strides)
    stride *= 2;
  info.sizes.push_back({"", 2});
  info.strides.push_back(1);
}

TensorInfo oslo::torch::readTensorInfo(Field field) {
  constexpr int64_t kComplexF32 = 10, kComplexF64 = 11;
  TensorInfo info;
  info.type = readType(field["dtype"]);
  for (Field size : field["sizes"].items())
    info.sizes.push_back(readSize(size));
  for (Field stride : field["strides"].items())
    info.strides.push_back(readSize(stride).example);
  info.offset = readSize(field["storage_offset"]).example;
  info.requiresGrad = field["requires_grad"].flag();
  if (int64_t code = field["dtype"].integer();
      code == kComplexF32 || code == kComplexF64)
    splitIntoParts(info,
                   code == kComplexF32 ? StoredType::F32 : StoredType::F64);
  return info;
}

//===----------------------------------------------------------------------===//
// Graphs
//===----------------------------------------------------------------------===//

static Argument readAs(StringRef kind, Field field) {
  Argument argument;
  auto literal = [&](double value, Number::Kind type) {
    argument.kind = Argument::Literal;
    argument.number = {value, type};
  };
  auto named = [&](Argument::Kind type, Field text) {
    argument.kind = type;
    argument.text = text.text();
  };
  if (kind.starts_with("as_sym_") || kind.starts_with("as_optional_"))
    if (!kind.ends_with("s"))
      return readArgument(field);

  if (kind == "as_int") {
    literal(field.number(), Number::Integer);
  } else if (kind == "as_float") {
    literal(field.number(), Number::Float);
  } else if (kind == "as_bool") {
    literal(field.flag(), Number::Bool);
  } else if (kind == "as_complex") {
    argument.kind = Argument::ComplexLiteral;
    argument.number = {field["real"].number(), Number::Float};
    argument.imaginary = field["imag"].number();
  } else if (kind == "as_tensor") {
    named(Argument::Tensor, field["name"]);
  } else if (kind == "as_name") {
    named(Argument::Symbol, field);
  } else if (kind == "as_string") {
    named(Argument::Text, field);
  } else if (kind == "as_graph") {
    argument.kind = Argument::Subgraph;
    argument.graph = std::make_shared<Graph>(readGraph(field["graph"]));
  } else if (kind.consume_back("s")) {
    argument.kind = Argument::List;
    for (Field item : field.items())
      argument.items.push_back(readAs(kind, item));
  } else if (kind != "as_none") {
    argument.kind = Argument::Other;
  }
  return argument;
}

Argument oslo::torch::readArgument(Field field) {
  Field choice = field.choice();
  return readAs(choice.getKey(), choice);
}

/// The stack lists "key,path,class" for each module, with semicolons between.
static StringRef readModulePath(Field stack) {
  if (!stack.exists())
    return "";
  StringRef last = stack.text().substr(stack.text().rfind(';') + 1);
  StringRef path = last.rsplit(',').first.rsplit(',').second;
  return path.starts_with("_empty_nn_module_stack") ? "" : path;
}

static Node readNode(Field field) {
  Node node;
  StringRef target = field["target"].text();
  if (!target.consume_front("torch.ops."))
    target.consume_front("_");
  // Outside torch.ops, the dots are those of Python's modules.
  auto [space, rest] =
      target.starts_with("torch.") ? target.rsplit('.') : target.split('.');
  node.space = space;
  node.op = rest.split('.').first;
  node.overload = rest.split('.').second;
  node.modulePath = readModulePath(field["metadata"]["nn_module_stack"]);
  for (Field input : field["inputs"].items())
    node.inputs.emplace_back(input["name"].text(), readArgument(input["arg"]));
  for (Field output : field["outputs"].items()) {
    Argument argument = readArgument(output);
    if (argument.kind == Argument::List)
      append_range(node.outputs, argument.items);
    else
      node.outputs.push_back(argument);
  }
  return node;
}

Graph oslo::torch::readGraph(Field field) {
  Graph graph;
  if (!field["nodes"].exists())
    field.complain("a graph");
  append_range(graph.inputs, map_range(field["inputs"].items(), readArgument));
  append_range(graph.outputs,
               map_range(field["outputs"].items(), readArgument));
  append_range(graph.nodes, map_range(field["nodes"].items(), readNode));
  for (Field tensor : field["tensor_values"].members())
    graph.tensors[tensor.getKey()] = readTensorInfo(tensor);
  return graph;
}
