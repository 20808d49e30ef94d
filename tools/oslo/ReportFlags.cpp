//===- ReportFlags.cpp - The flags that say where a report goes -----------===//

#include "tools/oslo/ReportFlags.h"

#include "passes/plan/json/Summary.h"
#include "tools/oslo/ActivationTable.h"
#include "tools/oslo/Output.h"
#include "tools/report/Format.h"
#include "tools/report/TextReport.h"

using namespace llvm;
using namespace oslo;

void ReportFlags::addTo(Command &command) {
  files.resize(listReportForms().size());
  for (auto [form, file] : zip_equal(listReportForms(), files)) {
    file.name = form.flag;
    command.flags.push_back(
        {form.flag, "FILE", storeText(file.path), form.help});
  }
  command.flags.push_back(
      {"--full", "", storeSwitch(isFull),
       "print what one screen leaves out: every stage, the\n"
       "reserve, collectives, and all runners-up with pins"});
  command.flags.push_back(
      {"--list-activations", "", storeSwitch(listsActivations),
       "add their names, sizes, costs and fates to the report"});
}

StringRef ReportFlags::getPath(StringRef flag) const {
  auto file = std::ranges::find(files, flag, &NamedFile::name);
  return file == files.end() ? StringRef() : file->path;
}

Error ReportFlags::checkFiles(ArrayRef<NamedFile> inputs,
                              ArrayRef<NamedFile> otherOutputs) const {
  std::vector<NamedFile> outputs = files;
  append_range(outputs, otherOutputs);
  return checkOutputs(outputs, inputs);
}

Error ReportFlags::publish(StringRef text, StringRef planJson) const {
  for (auto [form, file] : llvm::zip(listReportForms(), files))
    if (!file.path.empty())
      if (Error error = writeReport(&form, planJson, file.path))
        return error;
  if (none_of(files, [](const NamedFile &file) { return file.path == "-"; }))
    printReport(text);
  return Error::success();
}

Error oslo::reportPlan(const ReportFlags &flags, Expected<std::string> text) {
  if (!text)
    return text.takeError();
  json::Value json = parseWithoutDetail(*text);
  report::makeStringsPrintable(json);
  Expected<std::string> report = renderTextReport(json, flags.isFull);
  if (!report)
    return report.takeError();
  std::string problem;
  JsonReader plan(json, problem);
  if (flags.listsActivations)
    *report += renderActivationTable(plan);
  if (!problem.empty())
    return createStringError(problem);
  if (Error error = flags.publish(*report, *text))
    return error;
  if (plan["fits"].flag())
    return Error::success();
  return make_error<StatusError>(ExitStatus::NoPlanFits,
                                 describeShortfall(plan));
}
