//===- Output.cpp - What commands print and write -------------------------===//

#include "tools/oslo/Output.h"

#include "tools/oslo/Command.h"
#include "tools/report/Format.h"
#include "tools/support/Cache.h"
#include "tools/support/Files.h"

using namespace llvm;
using namespace oslo;

static bool takesEscapes(const raw_ostream &stream) {
  return stream.has_colors() && getEnvironment("NO_COLOR").empty();
}

static bool showsProgress() { return takesEscapes(errs()); }

Progress::Progress(const Twine &text) {
  if (showsProgress())
    errs() << report::makePrintable(text.str()) << "...\r";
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
  outs() << (takesEscapes(outs()) ? report.str()
                                  : report::removeStyles(report));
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
