//===- Optimizer.cpp - What a build fixes of the optimizer ----------------===//

#include "dialects/oslo/Optimizer.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace oslo;

namespace {
/// States have the names that torch.optim gives them.
struct Kind {
  StringRef name;
  std::array<StringRef, 2> states;
  std::array<StringRef, 3> options;
};

struct Option {
  StringRef name, state;
  bool Optimizer::*isOn;
};
} // namespace

/// In the order of `OptimizerKind`.
static constexpr Kind kKinds[] = {
    {"sgd", {}, {"momentum", "ema"}},
    {"adamw", {"exp_avg", "exp_avg_sq"}, {"amsgrad", "ema"}},
    {"adam", {"exp_avg", "exp_avg_sq"}, {"amsgrad", "ema"}},
    {"rmsprop", {"square_avg"}, {"momentum", "centered", "ema"}},
    {"adagrad", {"sum"}, {"ema"}},
    {"lamb", {"exp_avg", "exp_avg_sq"}, {"ema"}},
    {"novograd", {"exp_avg"}, {"ema"}}};

static constexpr Option kOptions[] = {
    {"momentum", "momentum_buffer", &Optimizer::momentum},
    {"centered", "grad_avg", &Optimizer::centered},
    {"amsgrad", "max_exp_avg_sq", &Optimizer::amsgrad},
    {"ema", "average", &Optimizer::ema}};

static auto getGiven(ArrayRef<StringRef> names) {
  return names.take_until([](StringRef name) { return name.empty(); });
}

SmallVector<StringRef> Optimizer::getStateNames() const {
  SmallVector<StringRef> names(getGiven(kKinds[size_t(kind)].states));
  for (const Option &option : kOptions)
    if (this->*option.isOn)
      names.push_back(option.state);
  return names;
}

SmallVector<StringRef> Optimizer::getScalarStateNames() const {
  if (kind == OptimizerKind::NovoGrad)
    return {"exp_avg_sq"};
  return {};
}

int64_t Optimizer::getNumStates() const {
  return std::ssize(getGiven(kKinds[size_t(kind)].states)) + momentum +
         centered + amsgrad + ema;
}

llvm::Expected<Optimizer> oslo::readOptimizer(StringRef text) {
  SmallVector<StringRef> words;
  std::string lower = text.lower();
  StringRef(lower).split(words, '+');
  const Kind *kind = std::ranges::find(kKinds, words.front(), &Kind::name);
  if (kind == std::end(kKinds))
    return llvm::createStringError(
        "unknown optimizer '" + words.front() + "', wanted one of " +
        llvm::join(llvm::map_range(kKinds, std::mem_fn(&Kind::name)), ", "));
  Optimizer optimizer{OptimizerKind(kind - kKinds)};
  ArrayRef<StringRef> options = getGiven(kind->options);
  for (StringRef word : llvm::drop_begin(words)) {
    if (!llvm::is_contained(options, word))
      return llvm::createStringError("the optimizer " + kind->name +
                                     " has no +" + word + ", only +" +
                                     llvm::join(options, ", +"));
    optimizer.*std::ranges::find(kOptions, word, &Option::name)->isOn = true;
  }
  return optimizer;
}

std::optional<Optimizer> oslo::symbolizeOptimizer(StringRef text) {
  return llvm::expectedToOptional(readOptimizer(text));
}

std::string oslo::stringifyOptimizer(Optimizer optimizer) {
  std::string text = kKinds[size_t(optimizer.kind)].name.str();
  for (const Option &option : kOptions)
    if (optimizer.*option.isOn)
      text += ("+" + option.name).str();
  return text;
}

ParseResult oslo::parseOptimizer(OpAsmParser &parser, StringAttr &attr) {
  SMLoc start = parser.getCurrentLocation();
  std::string text;
  if (parser.parseKeywordOrString(&text))
    return failure();
  if (llvm::Error error = readOptimizer(text).takeError())
    return parser.emitError(start, llvm::toString(std::move(error)));
  attr = StringAttr::get(parser.getContext(), text);
  return success();
}

void oslo::printOptimizer(OpAsmPrinter &printer, Operation *, StringAttr attr) {
  printer.printKeywordOrString(attr.getValue());
}
