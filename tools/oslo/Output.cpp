//===- Output.cpp - What commands print and write -------------------------===//

#include "tools/oslo/Output.h"

#include "tools/import/System.h"
#include "tools/oslo/ActivationTable.h"
#include "tools/report/Format.h"
#include "tools/report/TextReport.h"

using namespace llvm;
using namespace oslo;

static bool showsProgress() { return errs().has_colors(); }

Progress::Progress(const Twine &text) {
  if (showsProgress())
    errs() << text << "...\r";
}

Progress::~Progress() {
  if (showsProgress())
    errs() << "\033[K";
}

Error oslo::checkOutputs(ArrayRef<NamedFile> outputs,
                         ArrayRef<NamedFile> inputs) {
  if (Error error = checkDistinct(outputs, inputs))
    return wrongUsage(toString(std::move(error)));
  for (const NamedFile &output : outputs)
    if (Error error = checkWritable(output.path))
      return error;
  return Error::success();
}

void oslo::printReport(StringRef report) {
  bool color = outs().has_colors() && getEnvironment("NO_COLOR").empty();
  outs() << (color ? report.str() : report::removeStyles(report));
  outs().flush();
}

Error oslo::publish(StringRef report, StringRef json, StringRef jsonPath) {
  if (!jsonPath.empty())
    if (Error error = writeFile(jsonPath.str(), json))
      return error;
  if (jsonPath != "-")
    printReport(report);
  return Error::success();
}

Error oslo::reportPlan(const ReportFlags &flags, Expected<std::string> text) {
  if (!text)
    return text.takeError();
  Expected<std::string> report = renderTextReport(*text, /*color=*/true);
  if (!report)
    return report.takeError();
  json::Value json = cantFail(json::parse(*text));
  std::string problem;
  JsonReader plan(json, problem);
  if (flags.listsActivations)
    *report += renderActivationTable(plan);
  if (Error error = flags.publish(*report, *text))
    return error;
  if (plan["fits"].flag())
    return Error::success();
  return make_error<StatusError>(ExitStatus::NoPlanFits,
                                 describeShortfall(plan));
}
