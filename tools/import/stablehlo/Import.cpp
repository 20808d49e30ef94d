//===- Import.cpp - The arguments and the loss of a function --------------===//

#include "tools/import/stablehlo/Interpreter.h"
#include "tools/import/stablehlo/Paths.h"
#include "tools/import/stablehlo/StableHlo.h"
#include "tools/support/Messages.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::stablehlo;
using llvm::Error;
using llvm::Expected;

namespace {
struct Argument {
  TreePath path;
  RankedTensorType type;
  bool isUsed, isComplex;
  bool isParameter = false;
};
} // namespace

/// Null if the function was printed without locations.
static StringAttr getRecordedPath(func::FuncOp main, unsigned argument) {
  if (auto name = dyn_cast<NameLoc>(main.getArgument(argument).getLoc()))
    return name.getName();
  return main.getArgAttrOfType<StringAttr>(argument, "jax.arg_info");
}

static Expected<SmallVector<Argument>> readArguments(func::FuncOp main) {
  SmallVector<Argument> arguments;
  for (auto [number, argument] : llvm::enumerate(main.getArguments())) {
    StringAttr recorded = getRecordedPath(main, number);
    TreePath path(recorded ? recorded.str() : "arg" + std::to_string(number));
    RankedTensorType type = translateType(argument.getType());
    if (!type || (type.getNumElements() == 0 && !argument.use_empty()))
      return makeError("argument '{0}' is a {1}, wanted a tensor of "
                       "numbers with a static shape that is not empty",
                       path.getFull(), argument.getType());
    arguments.push_back(
        {path, type, !argument.use_empty(), isComplex(argument.getType())});
  }
  return arguments;
}

/// Without paths, the inputs are the last arguments that could be: those with
/// the same samples. A wrong guess shows as an input that the data lacks.
static void guessParameters(MutableArrayRef<Argument> arguments) {
  auto getSamples = [](const Argument &argument) {
    return argument.type.getShape().take_front(argument.type.getRank() > 0);
  };
  size_t count = arguments.size();
  while (count > 1 &&
         getSamples(arguments[count - 1]) == getSamples(arguments.back()))
    --count;
  for (Argument &argument : arguments.take_front(count))
    argument.isParameter = argument.type.getElementType().isFloat();
}

static Error chooseParameters(func::FuncOp main, StringRef pattern,
                              MutableArrayRef<Argument> arguments) {
  if (pattern.empty() && !getRecordedPath(main, 0)) {
    guessParameters(arguments);
    return Error::success();
  }
  llvm::Regex regex("^(" + pattern.str() + ")($|\\.)");
  if (std::string problem; !pattern.empty() && !regex.isValid(problem))
    return makeError("--parameters '{0}' is no regular expression: {1}",
                     pattern, problem);
  for (Argument &argument : arguments)
    argument.isParameter =
        pattern.empty()
            ? argument.path.argument == arguments.front().path.argument
            : regex.match(argument.path.getFull());
  if (llvm::any_of(arguments, std::mem_fn(&Argument::isParameter)))
    return Error::success();
  return makeError("--parameters '{0}' matches no argument; they have paths "
                   "such as '{1}'",
                   pattern, arguments.front().path.getFull());
}

/// Where one argument holds all parameters, or all inputs, its name is left
/// out.
static std::string getName(const Argument &named, ArrayRef<Argument> all) {
  bool isAlone = llvm::all_of(all, [&](const Argument &other) {
    return other.isParameter != named.isParameter ||
           other.path.argument == named.path.argument;
  });
  bool hasKeys =
      !named.path.keys.empty() && (named.isParameter || !named.path.isSequence);
  bool isTaken =
      !named.isParameter && llvm::any_of(all, [&](const Argument &other) {
        return other.isParameter && other.path.keys == named.path.keys;
      });
  return isAlone && hasKeys && !isTaken ? named.path.keys
                                        : named.path.getFull();
}

static Expected<int64_t> getBatch(ArrayRef<Argument> arguments) {
  const Argument *first = nullptr;
  for (const Argument &input : arguments) {
    if (input.isParameter || !input.isUsed)
      continue;
    first = first ? first : &input;
    if (input.type.getRank() == 0 ||
        input.type.getDimSize(0) != first->type.getDimSize(0))
      return makeError(
          "input '{0}' has the shape {1}, wanted the same samples first in "
          "every input; close over it, or name it in --parameters",
          input.path.getFull(), formatExtents(input.type.getShape()));
  }
  if (!first)
    return makeError("the function reads no input; give it the batch as an "
                     "argument after the parameters, or use --parameters");
  return first->type.getDimSize(0);
}

static Value declare(RawModel &b, const Argument &argument, StringRef name) {
  Type element = argument.type.getElementType();
  b.enter("", name);
  if (!argument.isUsed)
    return b.splat(argument.type, 0);
  if (!argument.isParameter)
    return b.input(name, argument.type.getShape(), element);
  ParameterOp parameter = b.parameter(name, argument.type.getShape());
  parameter.setComplex(argument.isComplex);
  if (!element.isFloat()) {
    parameter.setRole(ParameterRole::Frozen);
    parameter.setInteger(true);
    b.setInitial(parameter, 0, 0);
  }
  return b.cast(parameter, element);
}

/// The result called "loss", or else the first float scalar.
static Expected<unsigned> findLoss(func::FuncOp main) {
  std::optional<unsigned> loss;
  for (auto [number, source] : llvm::enumerate(main.getResultTypes())) {
    RankedTensorType type = translateType(source);
    if (!type || type.getRank() != 0 || !type.getElementType().isFloat())
      continue;
    auto path = main.getResultAttrOfType<StringAttr>(number, "jax.result_info");
    if (!loss || (path && TreePath(path).keys == "loss"))
      loss = number;
  }
  if (!loss)
    return makeError("the function returns no float scalar; lower one that "
                     "returns the loss");
  return *loss;
}

/// By its path, but for its place in a tuple such as (loss, outputs).
static std::string nameResult(func::FuncOp main, unsigned number) {
  auto getKeys = [&](unsigned result) {
    auto path = main.getResultAttrOfType<StringAttr>(result, "jax.result_info");
    return path ? TreePath(path).keys : "";
  };
  auto shorten = [&](StringRef keys) {
    auto [first, rest] = keys.split('.');
    bool isPlace = llvm::all_of(first, llvm::isDigit);
    return !isPlace                                    ? keys.str()
           : main.getNumResults() == 2 && rest.empty() ? "output"
                                                       : rest.str();
  };
  std::string name = shorten(getKeys(number));
  auto isScalar = [&](unsigned other) {
    RankedTensorType type = translateType(main.getResultTypes()[other]);
    return type && type.getRank() == 0;
  };
  auto isNamesake = [&](unsigned other) {
    return other != number && shorten(getKeys(other)) == name &&
           !isScalar(other);
  };
  if (name.empty() || llvm::any_of(llvm::seq(main.getNumResults()), isNamesake))
    return "output" + std::to_string(number);
  return name;
}

bool oslo::isStableHlo(ModuleOp module) {
  return !module.getOps<func::FuncOp>().empty() &&
         module.getOps<ModelOp>().empty() && module.getOps<SegmentOp>().empty();
}

Expected<OwningOpRef<ModuleOp>>
oslo::importStableHlo(ModuleOp source, const ImportOptions &options) {
  auto main = source.lookupSymbol<func::FuncOp>("main");
  if (!main || main.isExternal() || main.getNumArguments() == 0)
    return makeError("the module has no oslo.model, and no function @main of "
                     "parameters and inputs");
  Expected<SmallVector<Argument>> arguments = readArguments(main);
  if (!arguments)
    return arguments.takeError();
  if (Error error = chooseParameters(main, options.parameters, *arguments))
    return error;
  Expected<int64_t> batch = getBatch(*arguments);
  if (!batch)
    return batch.takeError();
  Expected<unsigned> loss = findLoss(main);
  if (!loss)
    return loss.takeError();

  StringRef name = source.getName().value_or("model");
  name.consume_front("jit_");
  RawModel b(*source.getContext(), name.empty() ? "model" : name);
  SmallVector<Value> declared;
  for (const Argument &argument : *arguments)
    declared.push_back(declare(b, argument, getName(argument, *arguments)));
  Results results = Interpreter(b, source).run(main.getBody(), declared);
  b.require(*loss < results.size(), "does not end by returning its results");
  if (b.hasComplaint())
    return makeError("@main {0}", b.takeComplaint());
  for (auto [number, result] : llvm::enumerate(results))
    if (number != *loss && number < main.getNumResults())
      b.output(nameResult(main, number), result);
  return b.finish(results[*loss], *batch, options);
}
