//===- Signals.cpp - Being asked to stop ----------------------------------===//

#include "runtime/launch/Signals.h"

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <string_view>
#include <tuple>
#include <unistd.h>

namespace oslo::runtime {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::array kStopSignals{SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGPIPE};

std::atomic<bool> isRequested, answersUser;
std::atomic<Clock::time_point> firstInterrupt;

void onSignal(int signal) {
  // A wrapper may pass on the very Ctrl-C that this process got too.
  constexpr auto kEcho = std::chrono::milliseconds(100);
  requestStop();
  if (signal != SIGINT)
    return;
  Clock::time_point first, now = Clock::now();
  if (firstInterrupt.compare_exchange_strong(first, now)) {
    constexpr std::string_view kAnswer =
        "\nstopping after this step, to save; Ctrl-C again ends at once\n";
    if (answersUser)
      std::ignore = ::write(STDERR_FILENO, kAnswer.data(), kAnswer.size());
  } else if (now - first > kEcho) {
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
  }
}

} // namespace

void catchStopSignals(bool isFirstProcess) {
  answersUser = isFirstProcess && ::isatty(STDERR_FILENO);
  for (int signal : kStopSignals)
    if (std::signal(signal, onSignal) == SIG_IGN)
      std::signal(signal, SIG_IGN);
}

void holdStopSignals(bool isHeld) {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (int signal : kStopSignals)
    ::sigaddset(&signals, signal);
  ::pthread_sigmask(isHeld ? SIG_BLOCK : SIG_UNBLOCK, &signals, nullptr);
}

void requestStop() { isRequested = true; }

bool stopRequested() { return isRequested; }

} // namespace oslo::runtime
