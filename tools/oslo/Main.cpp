//===- Main.cpp - The `oslo` program --------------------------------------===//

#include "tools/oslo/CommandLine.h"
#include "tools/report/Format.h"

#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/PrettyStackTrace.h"

using namespace llvm;
using namespace oslo;

int main(int argc, char **argv) {
  InitLLVM llvm(argc, argv);
  setBugReportMsg("oslo crashed; please report this, with the text below\n");
  ExitStatus status = ExitStatus::Done;
  auto report = [&](const ErrorInfoBase &error, ExitStatus outcome) {
    outs().flush();
    errs() << "oslo: error: "
           << report::makePrintable(error.message(), /*keepsLines=*/true)
           << "\n";
    status = outcome;
  };
  handleAllErrors(
      runCommandLine(SmallVector<StringRef>(argv + 1, argv + argc)),
      [&](const StatusError &error) { report(error, error.status); },
      [&](const ErrorInfoBase &error) { report(error, ExitStatus::Failed); });
  return static_cast<int>(status);
}
