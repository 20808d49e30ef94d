//===- PlanFile.cpp - What a stored plan was made from --------------------===//

#include "tools/oslo/PlanFile.h"

#include "passes/plan/json/Differences.h"
#include "passes/plan/json/PlanText.h"
#include "passes/plan/text/JsonReader.h"
#include "runtime/support/Shell.h"
#include "tools/oslo/CommandLine.h"
#include "tools/oslo/TextFiles.h"
#include "tools/support/Files.h"
#include "tools/support/Messages.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace oslo;
using runtime::quoteForShell;
namespace fs = std::filesystem;

static bool isGraphFile(StringRef model) {
  return model.ends_with(".pt2") || model.ends_with(".mlir");
}

/// The search once more, without the flags of its report.
static std::string spellCommand(const ModelFlags &flags,
                                const PlanFlags &planning) {
  std::string command = "oslo plan " + quoteForShell(flags.model);
  for (StringRef word :
       concat<const std::string>(flags.words, planning.words)) {
    auto [name, value] = word.split('=');
    command += " " + name.str();
    if (!value.empty())
      command += (value.starts_with("--") ? "=" : " ") + quoteForShell(value);
  }
  return json::fixUTF8(command);
}

json::Object oslo::recordSource(const ModelFlags &flags,
                                const PlanFlags &planning) {
  json::Array words;
  // The plan's `model` has what these four come to.
  for (StringRef word : flags.words)
    if (!is_contained({"--batch", "--seq", "--dtype", "--data"},
                      word.split('=').first))
      words.push_back(json::fixUTF8(word));
  std::string model = flags.model;
  if (isGraphFile(model))
    model = fs::absolute(model).lexically_normal();
  json::Object source{{"model", json::fixUTF8(model)},
                      {"flags", std::move(words)}};
  if (planning.planFile.empty())
    source["command"] = spellCommand(flags, planning);
  return source;
}

Error PlanFile::blame(const Twine &why) const {
  return makeError("cannot use the plan {0}: {1}", path, why.str());
}

Expected<PlanFile> PlanFile::read(StringRef path) {
  PlanFile file;
  file.path = path;
  if (Error error = readText(file.path).moveInto(file.text))
    return error;
  if (Error error = parsePlanText(file.text).moveInto(file.json))
    return makeError("\"{0}\" is no plan: {1}", path,
                     toString(std::move(error)));
  if (Error error = readCluster(file.json["cluster"]).moveInto(file.cluster))
    return file.blame("in its cluster, " + toString(std::move(error)));
  return file;
}

Error PlanFile::checkCluster(StringRef name) const {
  Expected<Cluster> given = parseCluster(name);
  if (!given)
    return given.takeError();
  json::Value planned = toJSON(cluster), here = toJSON(*given);
  Differences differences;
  auto compare = [&](StringRef key) {
    differences.compare(key.str(), planned.getAsObject()->get(key),
                        here.getAsObject()->get(key));
    planned.getAsObject()->erase(key);
    here.getAsObject()->erase(key);
  };
  compare("devices");
  compare("target");
  // CPU ranks are those of whichever machine this is, and a name alone is no
  // difference.
  if (cluster.target == Target::Cuda && given->target == Target::Cuda) {
    given->name = cluster.name;
    given->devices = cluster.devices;
    if (toJSON(*given) != toJSON(cluster)) {
      for (StringRef key : {"name", "memory_bytes", "devices_per_node"})
        compare(key);
      differences.compare("", &planned, &here);
    }
  }
  if (differences.size() == 0)
    return Error::success();
  return blame(
      "it was made for another cluster: " + differences.describe() +
      "; drop --cluster to take the plan's own, or drop --plan to plan "
      "for " +
      name);
}

/// Empty unless all are well-formed. The plan's reader reports the rest.
static std::vector<Column> readColumns(const json::Object &model) {
  const json::Object *inputs = model.getObject("inputs");
  if (!inputs)
    return {};
  std::vector<Column> columns;
  std::string problem;
  for (const auto *entry : json::sortedElements(*inputs)) {
    JsonReader input(entry->second, problem);
    Column &column = columns.emplace_back();
    column.name = entry->first.str();
    if (std::string type = input["type"].text(); type != "i32")
      column.type = type == "i1" ? Column::Type::Bool : Column::Type::Float;
    for (const JsonReader &extent : input["row"].items())
      column.row.push_back(extent.integer());
  }
  return problem.empty() ? columns : std::vector<Column>();
}

ModelFlags PlanFile::complete(ModelFlags flags) const {
  const json::Object *model = json.getObject("model");
  if (!model)
    return flags;
  std::optional<int64_t> batch = model->getInteger("batch");
  if (!flags.batch && batch > 0 && batch <= INT32_MAX)
    flags.batch = batch;
  StringRef dtype = model->getString("dtype").value_or("");
  if (is_contained({"f32", "bf16", "f16"}, dtype))
    flags.defaultDtype = dtype;
  if (flags.data.empty() || !listAllTextFiles(flags.data).empty())
    flags.columns = readColumns(*model);
  return flags;
}

namespace {
/// Only lends the shape flags to the parser.
struct RecordedCommand : Command {
  Error run() override { return Error::success(); }
};
} // namespace

static Expected<ModelFlags> readSource(const json::Object &source) {
  std::string model;
  std::vector<std::string> words;
  json::Value value = json::Object(source);
  json::Path::Root root("source");
  json::ObjectMapper fields(value, root);
  if (!fields.map("model", model) || !fields.mapOptional("flags", words))
    return root.getError();
  ModelFlags flags;
  flags.model = model;
  RecordedCommand command;
  command.name = "import";
  flags.addTo(command);
  if (Error error = parseArguments(command, to_vector_of<StringRef>(words)))
    return error;
  if (Error error = flags.check())
    return error;
  return flags;
}

Expected<std::vector<ModelFlags>> PlanFile::listSources(StringRef model) const {
  ModelFlags flags;
  if (const json::Object *source = json.getObject("source"))
    if (Error error = readSource(*source).moveInto(flags))
      return blame("in its source, " + toString(std::move(error)));
  if (!model.empty())
    flags.model = model;
  flags = complete(flags);

  std::vector<ModelFlags> sources;
  const json::Object *record = json.getObject("model");
  StringRef config = record ? record->getString("config").value_or("") : "";
  bool isFile = isGraphFile(flags.model);
  if (!flags.model.empty() && (isFile || config.empty())) {
    ModelFlags &file = sources.emplace_back(flags);
    fs::path beside =
        fs::path(path).replace_filename(fs::path(flags.model).filename());
    if (model.empty() && !pathExists(flags.model) && pathExists(beside))
      file.model = beside;
  }
  if (!config.empty()) {
    // The config has the overrides already.
    flags.config = config;
    flags.overrides.clear();
    if (StringRef(flags.model).ends_with(".pt2"))
      flags.importer = "export";
    sources.push_back(flags);
  }
  if (sources.empty())
    return blame("it does not say where its model came from; name the model");
  return sources;
}
