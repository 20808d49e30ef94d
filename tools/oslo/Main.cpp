//===- Main.cpp - The `oslo` program --------------------------------------===//

#include "tools/oslo/Commands.h"

#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/PrettyStackTrace.h"

using namespace llvm;
using namespace oslo;

static Error run(ArrayRef<StringRef> words) {
  Expected<CommandLine> line = parseCommandLine(words);
  if (!line)
    return line.takeError();
  if (line->reply.empty())
    return runCommand(*line);
  outs() << line->reply;
  return Error::success();
}

int main(int argc, char **argv) {
  InitLLVM llvm(argc, argv);
  setBugReportMsg("oslo crashed; please report this, with the text below\n");
  ExitStatus status = ExitStatus::Done;
  auto report = [&](const ErrorInfoBase &error, ExitStatus outcome) {
    outs().flush();
    errs() << "oslo: error: " << error.message() << "\n";
    status = outcome;
  };
  handleAllErrors(
      run(SmallVector<StringRef>(argv + 1, argv + argc)),
      [&](const StatusError &error) { report(error, error.status); },
      [&](const ErrorInfoBase &error) { report(error, ExitStatus::Failed); });
  return static_cast<int>(status);
}
