//===- Report.cpp - `oslo report` -----------------------------------------===//

#include "passes/plan/json/PlanText.h"
#include "tools/oslo/Output.h"
#include "tools/oslo/StoredPlans.h"
#include "tools/report/RunRecord.h"
#include "tools/report/RunReport.h"
#include "tools/support/Files.h"

using namespace llvm;
using namespace oslo;
namespace fs = std::filesystem;

namespace {
struct ReportCommand : Command {
  ReportCommand();
  Error check() override {
    return first.empty() ? lacks("plan") : Error::success();
  }
  Error run() override;
  Error reportRun(const json::Value &run) const;

  std::string first;
  std::vector<std::string> others;
  ReportFlags report;
};
} // namespace

ReportCommand::ReportCommand() {
  name = "report";
  usage = "PLAN... | RUN_DIR [flags]";
  summary = "Report a stored plan or a run, or compare plans";
  examples = {"oslo report plan.json --html plan.html",
              "oslo report plan.json other.json", "oslo report run"};
  preface =
      "PLAN is what --json wrote, and RUN_DIR the --out of a run, which may "
      "still be\ngoing. Further plans are each set beside the first. Nothing "
      "is planned again.\n";
  operand = &first;
  moreOperands = &others;
  operandName = "plan";
  report.addTo(*this);
}

/// Null unless the file holds a JSON object.
static json::Value readDocument(const fs::path &path) {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored))
    return nullptr;
  std::string text = expectedToOptional(readText(path)).value_or("");
  std::optional<json::Value> json = expectedToOptional(parseJsonText(text));
  return json && json->getAsObject() ? std::move(*json) : nullptr;
}

Error ReportCommand::reportRun(const json::Value &run) const {
  if (report.listsActivations || report.isFull)
    return wrongUsage("--full and --list-activations are for a plan; name the "
                      "run's plan.json");
  Expected<std::string> text = renderRunReport(run);
  if (!text)
    return text.takeError();
  return report.publish(*text, printJson(run));
}

Error ReportCommand::run() {
  std::vector<std::string> paths{first};
  append_range(paths, others);
  if (paths.size() > 1)
    return reportStoredPlans(report, paths);
  fs::path path = first;
  if (isFolder(path)) {
    std::vector<NamedFile> inputs;
    for (const char *name :
         {"log.jsonl", "plan.json", "run.json", "profile.json"})
      inputs.push_back({"a file of the run", path / name});
    if (Error error = report.checkFiles(inputs))
      return error;
    Expected<json::Object> run = readRun(path);
    return run ? reportRun(std::move(*run)) : run.takeError();
  }
  if (Error error = report.checkFiles({{"the plan", path}}))
    return error;
  json::Value document = readDocument(path);
  const json::Object *fields = document.getAsObject();
  if (fields && fields->getString("kind") == "run")
    return reportRun(document);
  if (fields && fields->getString("kind") == "comparison")
    return reportComparison(report, document);
  // Of anything else that is no plan, this finds the fault.
  return reportStoredPlans(report, paths);
}

std::unique_ptr<Command> oslo::makeReportCommand() {
  return std::make_unique<ReportCommand>();
}
