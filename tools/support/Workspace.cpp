//===- Workspace.cpp - Where planned binaries are tried -------------------===//

#include "tools/support/Workspace.h"

#include "tools/support/Files.h"
#include "tools/support/Messages.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Signals.h"

#include <csignal>
#include <thread>

using namespace llvm;
using namespace oslo;

static volatile std::sig_atomic_t isInterrupted = 0;

Workspace::Workspace(double seconds, StringRef advice)
    : limit(seconds), advice(advice) {
  sys::SetInterruptFunction([] { isInterrupted = 1; });
}

Workspace::~Workspace() { sys::SetInterruptFunction(nullptr); }

static Error readFailure(const std::string &log) {
  std::string text = expectedToOptional(readFile(log)).value_or("");
  StringRef message = text;
  if (message.contains("error: "))
    message = message.split("error: ").second;
  SmallVector<StringRef> words;
  SplitString(message, words);
  return createStringError(words.empty() ? "it ended without a message"
                                         : join(words, " "));
}

Error Workspace::fit(StringRef binary, StringRef out,
                     ArrayRef<std::string> flags) {
  std::vector<std::string> arguments{"fit", "--out=" + getPath(out)};
  append_range(arguments, flags);
  return run(binary, arguments);
}

Error Workspace::run(StringRef binary, ArrayRef<std::string> arguments) {
  using Clock = std::chrono::steady_clock;
  constexpr auto kInterval = std::chrono::milliseconds(10);
  std::string program = getPath(binary), log = program + ".errors", problem;
  SmallVector<StringRef> words{program};
  append_range(words, arguments);
  sys::ProcessInfo process = sys::ExecuteNoWait(
      program, words, /*Env=*/std::nullopt,
      {StringRef(), StringRef(), StringRef(log)}, /*MemoryLimit=*/0, &problem);
  if (process.Pid == sys::ProcessInfo::InvalidPid)
    return makeError("{0}; set TMPDIR to a folder that programs may run from",
                     problem);

  auto before = spent;
  for (auto start = Clock::now(); !isInterrupted && spent.count() < limit;
       spent = before + (Clock::now() - start)) {
    sys::ProcessInfo ended = sys::Wait(process, /*SecondsToWait=*/0);
    if (ended.Pid != 0)
      return ended.ReturnCode == 0 ? Error::success() : readFailure(log);
    std::this_thread::sleep_for(kInterval);
  }
  // The binary then stops its own ranks.
  ::kill(process.Pid, SIGTERM);
  sys::Wait(process, /*SecondsToWait=*/std::nullopt);
  if (isInterrupted)
    return makeError("it was interrupted");
  return makeError("it was stopped after {0} s; {1}", format("%g", limit),
                   advice);
}
