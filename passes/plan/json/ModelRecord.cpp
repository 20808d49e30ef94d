//===- ModelRecord.cpp - What a plan says of its model --------------------===//

#include "passes/plan/json/ModelRecord.h"

#include "dialects/oslo/Files.h"
#include "passes/finetune/Trained.h"
#include "passes/memory/Slices.h"
#include "passes/plan/json/Differences.h"
#include "passes/plan/problem/LayoutPins.h"

#include "mlir/Support/DebugStringHelper.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

#include <map>

using namespace mlir;
using namespace oslo;
using llvm::formatv;
namespace json = llvm::json;

//===----------------------------------------------------------------------===//
// Recording
//===----------------------------------------------------------------------===//

namespace {
/// Of the forward pass. Locations, names of activations, and how weights start
/// or are stored do not count.
class GraphDigest {
public:
  explicit GraphDigest(ModelOp step) {
    for (Operation &op : *step.getBody())
      add(&op);
    for (CallOp call : getDistinctCalls(step)) {
      func::FuncOp graph = getFunction(getSegment(call), Phase::Graph);
      OpSet forward = getForwardOps(graph);
      for (Operation &op : graph.getOps())
        if (forward.contains(&op))
          op.walk([&](Operation *part) { add(part); });
    }
  }

  std::string get() const {
    return llvm::utohexstr(llvm::xxh3_64bits(text), /*LowerCase=*/true,
                           /*Width=*/16);
  }

private:
  void add(Operation *op) {
    llvm::raw_string_ostream stream(text);
    stream << op->getName();
    if (auto parameter = dyn_cast<ParameterOp>(op))
      stream << parameter.getName() << parameter.isTrained();
    else if (auto call = dyn_cast<CallOp>(op))
      stream << call.getCallee();
    else if (Attribute properties = op->getPropertiesAsAttribute())
      stream << properties;
    for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
      stream << ' ' << numbers.try_emplace(value, numbers.size()).first->second;
    for (Type type : op->getResultTypes())
      stream << type;
  }

  std::string text;
  DenseMap<Value, size_t> numbers;
};
} // namespace

/// "layers.*.up" for "layers.12.up".
static std::string dropIndices(StringRef name) {
  SmallVector<StringRef> parts;
  for (StringRef part : llvm::split(name, '.'))
    parts.push_back(llvm::all_of(part, llvm::isDigit) ? "*" : part);
  return llvm::join(parts, ".");
}

/// As in {"layers.*.up": "32 of 14336x4096"}.
static json::Object recordWeights(ModelOp step) {
  std::map<std::string, std::map<std::string, int64_t>> counts;
  for (ParameterOp parameter : step.getOps<ParameterOp>()) {
    ArrayRef<int64_t> shape = parameter.getType().getShape();
    ++counts[dropIndices(parameter.getName())]
            [formatv("{0:$[x]}", llvm::make_range(shape.begin(), shape.end()))];
  }
  json::Object weights;
  for (const auto &[name, shapes] : counts) {
    SmallVector<std::string> parts;
    for (const auto &[shape, count] : shapes)
      parts.push_back(formatv("{0} of {1}", count,
                              shape.empty() ? "scalar" : StringRef(shape)));
    weights[json::fixUTF8(name)] = llvm::join(parts, ", ");
  }
  return weights;
}

/// As text, since parsing and printing would turn 1.0 into 1, which some
/// configs refuse.
static std::string recordConfig(StringRef config) {
  SmallVector<StringRef> lines;
  for (StringRef line : llvm::split(config.trim(), '\n'))
    lines.push_back(line.trim());
  return json::fixUTF8(llvm::join(lines, " "));
}

json::Object oslo::recordModel(ModelOp step) {
  int64_t parameters = 0;
  Type narrowest;
  for (ParameterOp parameter : step.getOps<ParameterOp>()) {
    parameters += parameter.getType().getNumElements();
    if (!narrowest || narrowest.isF32())
      narrowest = parameter.getType().getElementType();
  }
  json::Object record{{"name", step.getSymName()},
                      {"batch", step.getBatchSize()},
                      {"dtype", debugString(narrowest)},
                      {"parameters", parameters},
                      {"trained_parameters", countTrainedElements(step)},
                      {"weights", recordWeights(step)},
                      {"graph", GraphDigest(step).get()}};
  json::Object inputs;
  for (InputOp input : step.getOps<InputOp>()) {
    RankedTensorType type = getTensorType(input);
    inputs[input.getName().str()] =
        json::Object{{"row", json::Array(type.getShape().drop_front())},
                     {"type", debugString(type.getElementType())}};
    if (inputs.size() == 1 && type.getRank() == 2 && !isFloatTensor(input))
      record["seq"] = type.getDimSize(1);
  }
  record["inputs"] = std::move(inputs);
  StringRef config = getFile(step->getParentOfType<ModuleOp>(), kConfigFile);
  if (!config.empty())
    record["config"] = recordConfig(config);
  return record;
}

//===----------------------------------------------------------------------===//
// Comparing
//===----------------------------------------------------------------------===//

static std::optional<json::Value> parseConfig(const json::Object &record) {
  return llvm::expectedToOptional(
      json::parse(record.getString("config").value_or("")));
}

/// Whether one of two imports of a config lacks inputs of the other, as where
/// only the data brings labels or a mask. Their ops then differ too.
static bool differInOptionalInputs(const json::Object &planned,
                                   const json::Object &here) {
  const json::Object *fewer = planned.getObject("inputs");
  const json::Object *more = here.getObject("inputs");
  if (!fewer || !planned.get("config") || !here.get("config"))
    return false;
  if (fewer->size() > more->size())
    std::swap(fewer, more);
  return fewer->size() < more->size() &&
         llvm::all_of(
             *fewer,
             [&](const auto &input) {
               return more->get(input.first) &&
                      *more->get(input.first) == input.second;
             });
}

/// The name and the config only explain a difference: two that give one graph
/// are as good as each other.
static std::string findDifferences(const json::Object &planned,
                                   const json::Object &here) {
  bool hasOtherInputs = differInOptionalInputs(planned, here);
  auto differs = [&](StringRef key) {
    if (hasOtherInputs && (key == "inputs" || key == "graph"))
      return false;
    return planned.get(key) &&
           (!here.get(key) || *planned.get(key) != *here.get(key));
  };
  constexpr StringLiteral kDeciding[] = {
      "batch",   "seq",  "dtype", "inputs", "parameters", "trained_parameters",
      "weights", "graph"};
  if (llvm::none_of(kDeciding, differs))
    return "";

  Differences differences;
  auto compare = [&](StringRef key) {
    if (planned.get(key))
      differences.compare(key.str(), planned.get(key), here.get(key));
  };
  for (StringRef key : {"name", "batch", "seq", "dtype"})
    compare(key);
  if (differs("inputs") && !differs("seq"))
    compare("inputs");
  size_t beforeConfig = differences.size();
  std::optional<json::Value> left = parseConfig(planned);
  std::optional<json::Value> right = parseConfig(here);
  if (left && right && !differs("name"))
    differences.compare("config", &*left, &*right);
  bool configDiffers = differences.size() > beforeConfig;
  compare(differs("parameters") ? "parameters" : "trained_parameters");
  if (!configDiffers && !differs("name"))
    compare("weights");
  return differences.size() > 0
             ? differences.describe()
             : "the shapes agree, but the graph has other ops or trains other "
               "weights";
}

static std::string adviseSource(const json::Object &plan,
                                const json::Object &planned,
                                const json::Object &here) {
  const json::Object *source = plan.getObject("source");
  if (!source)
    return "";
  std::string words = source->getString("model").value_or("").str();
  if (const json::Array *flags = source->getArray("flags"))
    for (const json::Value &flag : *flags)
      words += " " + flag.getAsString().value_or("").str();
  for (StringRef key : {"batch", "seq", "dtype"})
    if (const json::Value *value = planned.get(key);
        value && here.get(key) && *here.get(key) != *value)
      words += formatv(" --{0}={1}", key,
                       StringRef(formatv("{0}", *value).str()).trim('"'));
  return "give the model as it was planned (" + words + "), or ";
}

llvm::Error oslo::checkSameModel(const json::Object &plan, ModelOp step) {
  const json::Object *planned = plan.getObject("model");
  if (!planned)
    return llvm::Error::success();
  json::Object here = recordModel(step);
  std::string differences = findDifferences(*planned, here);
  if (differences.empty())
    return llvm::Error::success();
  return llvm::createStringError(
      "it was made for another model: " + differences + "; " +
      adviseSource(plan, *planned, here) + advisePins(plan) +
      ", or delete the plan's \"model\" to try it as it is");
}
