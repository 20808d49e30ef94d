//===- Report.cpp - `oslo report` -----------------------------------------===//

#include "passes/plan/json/PlanText.h"
#include "tools/import/Messages.h"
#include "tools/import/System.h"
#include "tools/oslo/Output.h"
#include "tools/report/RunRecord.h"
#include "tools/report/RunReport.h"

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
  ReportFlags report;
};
} // namespace

ReportCommand::ReportCommand() {
  name = "report";
  usage = "PLAN|RUN_DIR [flags]";
  summary = "Report a stored plan, or a run beside its plan";
  preface =
      "PLAN is what --json wrote, and RUN_DIR the --out of a run, which may "
      "still be going.\nNothing is planned again.\n";
  operand = &first;
  operandName = "plan";
  report.addTo(*this);
}

static bool isFolder(const fs::path &path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

static Expected<std::string> readPlan(const fs::path &path) {
  Expected<std::string> text = readFile(path);
  if (!text)
    return text.takeError();
  if (Error error = parsePlanText(*text).takeError())
    return makeError("\"{0}\" is no plan: {1}", path.string(),
                     toString(std::move(error)));
  return text;
}

/// What --json wrote of a run. Of anything else, `readPlan` finds the fault.
static std::optional<json::Value> readStoredRun(const fs::path &path) {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored))
    return std::nullopt;
  std::string text = expectedToOptional(readFile(path)).value_or("");
  std::optional<json::Value> run = expectedToOptional(parseJsonText(text));
  const json::Object *fields = run ? run->getAsObject() : nullptr;
  return fields && fields->getString("kind") == "run" ? run : std::nullopt;
}

Error ReportCommand::reportRun(const json::Value &run) const {
  if (report.listsActivations)
    return wrongUsage(
        "--list-activations is for a plan; name the run's plan.json");
  Expected<std::string> text = renderRunReport(run);
  if (!text)
    return text.takeError();
  return report.publish(*text, printJson(run));
}

Error ReportCommand::run() {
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
  if (std::optional<json::Value> run = readStoredRun(path))
    return reportRun(*run);
  return reportPlan(report, readPlan(path));
}

std::unique_ptr<Command> oslo::makeReportCommand() {
  return std::make_unique<ReportCommand>();
}
