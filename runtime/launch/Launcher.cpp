//===- Launcher.cpp - Starting and stopping local ranks -------------------===//

#include "runtime/launch/Launcher.h"

#include "runtime/launch/Processes.h"
#include "runtime/launch/Terminal.h"
#include "runtime/support/File.h"
#include "runtime/support/TemporaryFolder.h"
#include "runtime/support/Text.h"

#include <array>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <fstream>
#include <iostream>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace oslo::runtime {
namespace {

namespace fs = std::filesystem;

constexpr const char *kReportFile = "report";
constexpr const char *kErrorsFile = "stderr";

volatile std::sig_atomic_t caughtSignal = 0;

/// Holds back the signals that ask a process to end, until it is destroyed.
class DeferredSignals {
public:
  DeferredSignals() {
    for (size_t i = 0; i < kSignals.size(); ++i) {
      previous[i] =
          std::signal(kSignals[i], [](int signal) { caughtSignal = signal; });
      if (previous[i] == SIG_IGN)
        std::signal(kSignals[i], SIG_IGN);
    }
  }
  ~DeferredSignals() {
    for (size_t i = 0; i < kSignals.size(); ++i)
      std::signal(kSignals[i], previous[i]);
    if (caughtSignal)
      std::raise(caughtSignal);
  }

private:
  static constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP};
  std::array<void (*)(int), kSignals.size()> previous{};
};

std::string readText(const fs::path &path) {
  return std::string(MappedFile(path).bytes());
}

/// mpirun passes on the signal that killed a rank as 128 plus its number.
int fatalSignal(int status) {
  constexpr int kSignalBase = 128;
  if (WIFSIGNALED(status))
    return WTERMSIG(status);
  int signal = WEXITSTATUS(status) - kSignalBase;
  return signal > 0 && signal <= SIGSYS ? signal : 0;
}

[[noreturn]] void failWithoutReport(int status, const fs::path &folder) {
  if (int signal = fatalSignal(status))
    fail("a rank was killed by signal ", signal, " (", ::strsignal(signal), ")",
         signal == SIGKILL ? "; this machine may have run out of memory" : "");
  std::string errors = readText(folder / kErrorsFile);
  errors.erase(errors.find_last_not_of('\n') + 1);
  fail("a rank ended with status ", WEXITSTATUS(status),
       errors.empty() ? "" : ":\n", errors);
}

// Polling needs no signal masks, which the threads of a GPU driver would not
// share.
void supervise(Processes &processes, const fs::path &folder) {
  constexpr auto kInterval = std::chrono::milliseconds(10);
  while (!processes.empty() && !caughtSignal) {
    std::optional<int> status = processes.reap();
    if (fs::exists(folder / kReportFile))
      throw Error(readText(folder / kReportFile));
    if (!status)
      std::this_thread::sleep_for(kInterval);
    else if (*status != 0)
      failWithoutReport(*status, folder);
  }
}

} // namespace

void launchLocalRanks(const std::vector<std::string> &command, int ranks,
                      const LaunchPrefix &prefix) {
  // Destroyed in reverse: processes end, their folder goes, a signal strikes.
  DeferredSignals signals;
  TemporaryFolder folder;
  // Kept back so that a failure is told once, not by every rank and by mpirun.
  File errors(folder.path() / kErrorsFile, O_WRONLY | O_CREAT | O_APPEND);
  Processes processes(errors.descriptor());

  Processes::Environment environment{
      {kRendezvousVariable, folder.path()},
      {kColumnsVariable, std::to_string(terminalColumns())}};
  if (std::vector<std::string> words = prefix(folder.path()); !words.empty()) {
    words.insert(words.end(), command.begin(), command.end());
    processes.start(words, environment);
  } else {
    environment[kSizeVariable] = std::to_string(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      environment[kRankVariable] = std::to_string(rank);
      processes.start(command, environment);
    }
  }
  supervise(processes, folder.path());
  if (!caughtSignal)
    std::cerr << readText(folder.path() / kErrorsFile);
}

void reportToLauncher(const Placement &placement,
                      const std::string &message) noexcept {
  // A link appears whole, and only if the name is still free.
  fs::path draft = placement.rendezvous / concat(kReportFile, placement.rank);
  if (!(std::ofstream(draft) << message << std::flush))
    return printError(message);
  std::error_code taken;
  fs::create_hard_link(draft, placement.rendezvous / kReportFile, taken);
}

void dieWithParent() { ::prctl(PR_SET_PDEATHSIG, SIGKILL); }

} // namespace oslo::runtime
