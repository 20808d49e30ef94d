//===- StoredPlans.cpp - Plans' files, reported as they are ---------------===//

#include "tools/oslo/StoredPlans.h"

#include "passes/plan/json/PlanText.h"
#include "passes/plan/text/JsonReader.h"
#include "runtime/support/Shell.h"
#include "tools/oslo/Output.h"
#include "tools/report/Comparison.h"
#include "tools/report/StoredFigures.h"
#include "tools/report/TextReport.h"
#include "tools/support/Files.h"
#include "tools/support/Messages.h"

using namespace llvm;
using namespace oslo;
namespace fs = std::filesystem;

/// Whatever a report may read of it is checked.
static Expected<json::Value> readFigures(const std::string &path) {
  Expected<std::string> text = readText(path);
  if (!text)
    return text.takeError();
  Expected<json::Object> object = parsePlanText(*text);
  if (!object) {
    std::string why = toString(object.takeError());
    if (auto json = expectedToOptional(parseJsonText(*text)))
      if (StringRef other = nameOtherDocument(*json); !other.empty())
        why = "it is " + other.str() + "; write one with 'oslo plan --json'" +
              (other == "a sweep" ? ", without --sweep" : "");
    return makeError("\"{0}\" is no plan: {1}", path, why);
  }
  json::Value plan = std::move(*object);
  Error error = checkStoredFigures(plan);
  if (error || (error = renderTextReport(plan, /*isFull=*/true).takeError()))
    return makeError("cannot report \"{0}\": {1}; 'oslo plan --plan {2}' works "
                     "the figures out again",
                     path, toString(std::move(error)),
                     runtime::quoteForShell(path));
  return plan;
}

/// "A" to "Z", and then numbers.
static std::string nameColumn(size_t index) {
  constexpr size_t kLetters = 26;
  return index < kLetters ? std::string(1, char('A' + index))
                          : "#" + std::to_string(index + 1);
}

static Error checkComparisonFlags(const ReportFlags &flags) {
  for (auto [isGiven, name] :
       {std::pair(!flags.getPath("--trace").empty(), "--trace"),
        {flags.listsActivations, "--list-activations"},
        {flags.isFull, "--full"}})
    if (isGiven)
      return wrongUsage(Twine(name) +
                        " is about one plan; drop it, or name one");
  return Error::success();
}

Error oslo::reportComparison(const ReportFlags &flags,
                             const json::Value &comparison) {
  if (Error error = checkComparisonFlags(flags))
    return error;
  Expected<std::string> text = renderComparison(comparison);
  if (!text)
    return text.takeError();
  return flags.publish(*text, printJson(comparison));
}

static Error compareFiles(const ReportFlags &flags,
                          ArrayRef<ComparedPlan> plans) {
  Expected<json::Object> fields =
      comparePlans(plans.front(), plans.drop_front());
  if (!fields)
    return fields.takeError();
  (*fields)["version"] = kPlanVersion;
  (*fields)["kind"] = "comparison";
  return reportComparison(flags, std::move(*fields));
}

Error oslo::reportStoredPlans(const ReportFlags &flags,
                              ArrayRef<std::string> paths) {
  std::vector<NamedFile> inputs;
  for (fs::path path : paths) {
    inputs.push_back({"the plan", isFolder(path) ? path / "plan.json" : path});
  }
  if (Error error = flags.checkFiles(inputs))
    return error;
  std::vector<ComparedPlan> plans;
  for (const NamedFile &input : inputs) {
    std::string name = nameColumn(plans.size());
    plans.push_back({name, name, input.path});
    if (Error error = readFigures(input.path).moveInto(plans.back().plan))
      return error;
  }
  return plans.size() > 1 ? compareFiles(flags, plans)
                          : reportPlan(flags, printJson(plans.front().plan));
}
