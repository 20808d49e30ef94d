//===- Report.cpp - `oslo report` -----------------------------------------===//

#include "passes/plan/json/PlanText.h"
#include "tools/import/Messages.h"
#include "tools/import/System.h"
#include "tools/oslo/Output.h"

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

  std::string first;
  ReportFlags report;
};
} // namespace

ReportCommand::ReportCommand() {
  name = "report";
  usage = "PLAN [flags]";
  summary = "Report a stored plan";
  preface = "PLAN is what --json wrote, or the folder of a run. Nothing is "
            "planned again.\n";
  operand = &first;
  operandName = "plan";
  report.addTo(*this);
}

static bool isFolder(const fs::path &path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

static fs::path findPlan(const fs::path &path) {
  return isFolder(path) ? path / "plan.json" : path;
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

Error ReportCommand::run() {
  fs::path path = findPlan(first);
  if (Error error = report.checkFiles({{"the plan", path}}))
    return error;
  return reportPlan(report, readPlan(path));
}

std::unique_ptr<Command> oslo::makeReportCommand() {
  return std::make_unique<ReportCommand>();
}
