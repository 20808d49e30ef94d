//===- Sizes.cpp - Symbolic sizes, made concrete --------------------------===//

#include "tools/import/torch/Sizes.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace llvm;
using namespace oslo::torch;

namespace {
struct Function {
  StringLiteral names;
  /// Nothing if the result is a float just where an argument is.
  std::optional<Number::Kind> kind;
  /// More than two arguments are folded from the left, and one is repeated.
  double (*apply)(double, double);
};

constexpr std::nullopt_t kJoint = std::nullopt;
constexpr Function kFunctions[] = {
    {"add Add", kJoint, [](double a, double b) { return a + b; }},
    {"sub", kJoint, [](double a, double b) { return a - b; }},
    {"mul Mul", kJoint, [](double a, double b) { return a * b; }},
    {"neg", kJoint, [](double a, double) { return -a; }},
    {"pos", kJoint, [](double a, double) { return a; }},
    {"abs Abs", kJoint, [](double a, double) { return std::abs(a); }},
    {"floordiv FloorDiv CleanDiv", kJoint,
     [](double a, double b) { return std::floor(a / b); }},
    {"CeilDiv", kJoint, [](double a, double b) { return std::ceil(a / b); }},
    {"mod Mod PythonMod", kJoint,
     [](double a, double b) { return a - std::floor(a / b) * b; }},
    {"pow Pow PowByNatural FloatPow", kJoint,
     [](double a, double b) { return std::pow(a, b); }},
    {"lshift", kJoint, [](double a, double b) { return a * std::exp2(b); }},
    {"rshift", kJoint,
     [](double a, double b) { return std::floor(a / std::exp2(b)); }},
    {"sym_max Max", kJoint, [](double a, double b) { return std::max(a, b); }},
    {"sym_min Min", kJoint, [](double a, double b) { return std::min(a, b); }},
    {"truediv IntTrueDiv FloatTrueDiv Rational", Number::Float,
     [](double a, double b) { return a / b; }},
    {"sym_float ToFloat", Number::Float, [](double a, double) { return a; }},
    {"sym_sqrt _sym_sqrt OpaqueUnaryFn_sqrt", Number::Float,
     [](double a, double) { return std::sqrt(a); }},
    {"sym_int trunc TruncToInt", Number::Integer,
     [](double a, double) { return std::trunc(a); }},
    {"floor FloorToInt", Number::Integer,
     [](double a, double) { return std::floor(a); }},
    {"ceil ceiling CeilToInt", Number::Integer,
     [](double a, double) { return std::ceil(a); }},
    {"round RoundToInt", Number::Integer,
     [](double a, double) { return std::nearbyint(a); }},
    {"eq", Number::Bool, [](double a, double b) -> double { return a == b; }},
    {"ne", Number::Bool, [](double a, double b) -> double { return a != b; }},
    {"lt", Number::Bool, [](double a, double b) -> double { return a < b; }},
    {"le", Number::Bool, [](double a, double b) -> double { return a <= b; }},
    {"gt", Number::Bool, [](double a, double b) -> double { return a > b; }},
    {"ge", Number::Bool, [](double a, double b) -> double { return a >= b; }},
    {"and_", Number::Bool,
     [](double a, double b) -> double { return a != 0 && b != 0; }},
    {"or_", Number::Bool,
     [](double a, double b) -> double { return a != 0 || b != 0; }},
    {"sym_not", Number::Bool,
     [](double a, double) -> double { return a == 0; }},
};
} // namespace

std::optional<Number> oslo::torch::applyFunction(StringRef name,
                                                 ArrayRef<Number> arguments) {
  if (name == "sym_ite" && arguments.size() == 3)
    return arguments[arguments[0].value != 0 ? 1 : 2];
  const Function *function = find_if(kFunctions, [&](const Function &function) {
    return is_contained(split(function.names, ' '), name);
  });
  if (function == std::end(kFunctions) || arguments.empty())
    return std::nullopt;
  Number result = arguments.front();
  for (Number next : arguments.drop_front(arguments.size() > 1))
    result = {function->apply(result.value, next.value),
              std::max({result.kind, next.kind, Number::Integer})};
  result.kind = function->kind.value_or(result.kind);
  return result;
}

int64_t oslo::torch::toInteger(double value) {
  return std::isnan(value) ? 0 : int64_t(std::clamp(value, -0x1p53, 0x1p53));
}

/// Consumes a call such as "Mul(Integer(2), Symbol('s0', integer=True))".
std::optional<Number> Symbols::parse(StringRef &text, int depth) const {
  constexpr int kMaxDepth = 100;
  auto [name, rest] = text.ltrim().split('(');
  text = rest;
  if (name == "Symbol" || name == "Integer" || name == "Float") {
    StringRef word = text.substr(0, text.find_first_of(",)")).trim('\'');
    text = text.split(')').second;
    Number number{0, name == "Float" ? Number::Float : Number::Integer};
    if (auto found = values.find(word); found != values.end())
      return Number{double(found->second)};
    return to_float(word, number.value) ? std::optional(number) : std::nullopt;
  }
  SmallVector<Number> arguments;
  do {
    std::optional<Number> argument =
        depth < kMaxDepth ? parse(text, depth + 1) : std::nullopt;
    if (!argument)
      return std::nullopt;
    arguments.push_back(*argument);
  } while (text.consume_front(","));
  return text.consume_front(")") ? applyFunction(name, arguments)
                                 : std::nullopt;
}

std::optional<int64_t> Symbols::evaluate(const Size &size) const {
  if (size.expression.empty())
    return size.example;
  StringRef text = size.expression;
  std::optional<Number> number = parse(text, /*depth=*/0);
  return number ? std::optional(toInteger(number->value)) : std::nullopt;
}

std::optional<SmallVector<int64_t>>
Symbols::evaluate(const TensorInfo &info) const {
  SmallVector<int64_t> shape;
  for (const Size &size : info.sizes) {
    std::optional<int64_t> extent = evaluate(size);
    if (!extent)
      return std::nullopt;
    shape.push_back(*extent);
  }
  return shape;
}

std::vector<StringRef> Symbols::listSymbols(const Size &size) {
  std::vector<StringRef> symbols;
  for (StringRef part : drop_begin(split(size.expression, "Symbol('")))
    symbols.push_back(part.split('\'').first);
  return symbols;
}

void Symbols::solve(const Size &size, int64_t extent) {
  std::vector<StringRef> open = listSymbols(size);
  erase_if(open, [&](StringRef symbol) { return values.contains(symbol); });
  if (open.empty() || !all_equal(open))
    return;
  auto evaluateAt = [&](int64_t value) {
    values[open.front()] = value;
    return evaluate(size).value_or(0);
  };
  int64_t offset = evaluateAt(0), slope = evaluateAt(1) - offset;
  if (slope == 0 || evaluateAt((extent - offset) / slope) != extent)
    values.erase(open.front());
}
