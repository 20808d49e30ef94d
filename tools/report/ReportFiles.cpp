//===- ReportFiles.cpp - A report's forms, written to files ---------------===//

#include "tools/report/ReportFiles.h"

#include "runtime/support/Text.h"
#include "tools/report/Format.h"
#include "tools/report/HtmlReport.h"
#include "tools/report/TextReport.h"
#include "tools/report/TraceReport.h"
#include "tools/report/TrainerReport.h"
#include "tools/support/Files.h"
#include "tools/support/Messages.h"

#include "llvm/Support/FileSystem.h"

using namespace llvm;
using namespace oslo;
namespace fs = std::filesystem;

static Expected<std::string> renderJson(StringRef planJson) {
  return planJson.str();
}

/// What is no plan has a `kind`.
static Expected<std::string> renderPage(StringRef text) {
  Expected<json::Value> json = json::parse(text);
  if (!json)
    return json.takeError();
  const json::Object *fields = json->getAsObject();
  std::optional<StringRef> kind = fields ? fields->getString("kind") : "";
  bool isPlan = kind != "run" && kind != "comparison";
  return renderHtmlReport(isPlan ? "plan" : *kind, text);
}

static constexpr ReportForm kForms[] = {
    {"--json", ".json", "write the plan as JSON; - is the standard output",
     renderJson},
    {"--html", ".html", "write the report as one page that works offline",
     renderPage},
    {"--trace", ".trace.json",
     "write the predicted step as a trace for Perfetto", renderTrace},
    {"--settings", ".settings",
     "write only the settings of a plan made with --for", renderSettings},
};

ArrayRef<ReportForm> oslo::listReportForms() { return kForms; }

const ReportForm *oslo::findReportForm(StringRef path) {
  const ReportForm *found = nullptr;
  for (const ReportForm &form : kForms)
    if (path.ends_with_insensitive(form.suffix) &&
        (!found || form.suffix.size() > found->suffix.size()))
      found = &form;
  return found;
}

/// Neither need exist yet. A device, such as /dev/null, can be shared.
static bool isSameFile(const fs::path &a, const fs::path &b) {
  if (a == "-" || b == "-")
    return a == b;
  std::error_code code;
  if (b.empty() || fs::is_other(a, code))
    return false;
  auto resolve = [&](const fs::path &path) {
    fs::path resolved = fs::weakly_canonical(fs::absolute(path, code), code);
    return code ? path : resolved;
  };
  return fs::equivalent(a, b, code) || resolve(a) == resolve(b);
}

/// Tries in the nearest folder that exists, as the others would be created.
static std::error_code tryToWrite(const fs::path &path) {
  std::error_code code;
  if (path.empty() || path == "-" || fs::is_other(path, code))
    return {};
  if (fs::is_directory(path, code) || !path.has_filename())
    return make_error_code(std::errc::is_a_directory);
  fs::path folder = path.parent_path();
  while (folder.has_relative_path() && !pathExists(folder))
    folder = folder.parent_path();
  auto trial = sys::fs::TempFile::create((folder / path.filename()).string() +
                                         ".%%%%%%.partial");
  return errorToErrorCode(trial ? trial->discard() : trial.takeError());
}

Error oslo::checkDistinct(ArrayRef<NamedFile> outputs,
                          ArrayRef<NamedFile> inputs) {
  for (auto [index, output] : enumerate(outputs)) {
    if (output.path.empty())
      continue;
    for (const NamedFile &input : inputs)
      if (pathExists(input.path) && isSameFile(output.path, input.path))
        return makeError("{0} would replace {1}, \"{2}\"; name another file",
                         output.name, input.name, input.path);
    for (const NamedFile &other : outputs.take_front(index))
      if (isSameFile(output.path, other.path))
        return makeError("{0} and {1} would both write \"{2}\"; name another "
                         "file for one of them",
                         other.name, output.name, output.path);
  }
  return Error::success();
}

Error oslo::checkWritable(StringRef path) {
  if (std::error_code code = tryToWrite(path.str()))
    return makeError("cannot write \"{0}\": {1}", path,
                     runtime::describeErrno(code.value()));
  return Error::success();
}

static Expected<std::string> renderPlainText(StringRef planJson) {
  Expected<json::Value> plan = json::parse(planJson);
  if (!plan)
    return plan.takeError();
  Expected<std::string> text = renderTextReport(std::move(*plan));
  if (!text)
    return text.takeError();
  return report::removeStyles(*text);
}

Error oslo::writeReport(const ReportForm *form, StringRef planJson,
                        StringRef path) {
  Expected<std::string> text =
      (form ? form->render : renderPlainText)(planJson);
  if (!text)
    return text.takeError();
  return text->empty() ? Error::success() : writeFile(path.str(), *text);
}
