//===- Callback.cpp - Asking another process after each step --------------===//

#include "runtime/control/Callback.h"

#include "runtime/launch/Signals.h"
#include "runtime/support/File.h"
#include "runtime/support/Pulse.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fcntl.h>
#include <limits>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

namespace oslo::runtime {

Decision parseDecision(std::string_view line) {
  constexpr std::string_view kRate = "lr=";
  Decision decision;
  while (!line.empty()) {
    std::string_view word = line.substr(0, line.find(' '));
    line.remove_prefix(std::min(line.size(), word.size() + 1));
    double rate =
        word.starts_with(kRate)
            ? parseNumber<double>(word.substr(kRate.size())).value_or(-1)
            : -1;
    if (word == "stop") {
      decision.stops = 1;
    } else if (word == "save") {
      decision.saves = 1;
    } else if (word == kRate) {
      decision.setsRate = 1;
    } else if (rate >= 0 && rate <= std::numeric_limits<float>::max()) {
      decision.setsRate = decision.hasRate = 1;
      decision.rateBits = std::bit_cast<uint64_t>(rate);
    } else {
      fail("a callback answered '", word,
           "', wanted stop, save, or lr= with a finite rate of 0 or more");
    }
  }
  return decision;
}

Callback::Callback(const std::filesystem::path &socket) {
  // An address has room for a hundred bytes, and a temporary folder may not.
  if (std::error_code ignored; !is_socket(socket, ignored))
    fail("the callbacks at ", socket,
         " are gone, or on another machine; rank 0 must run on Python's");
  File folder(absolute(socket).parent_path(), O_PATH);
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  concat("/proc/self/fd/", folder.descriptor(), "/", socket.filename().string())
      .copy(address.sun_path, sizeof(address.sun_path) - 1);
  connection =
      Descriptor(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, /*protocol=*/0));
  if (::connect(connection.get(), reinterpret_cast<sockaddr *>(&address),
                sizeof(address)) != 0)
    fail("cannot reach the callbacks at ", socket, ": ", describeErrno(errno));
}

bool Callback::awaitAnswer() {
  constexpr int kPollMilliseconds = 100, kPollsAfterSignal = 50;
  pollfd answer{connection.get(), POLLIN, 0};
  for (int polls = 0; polls < kPollsAfterSignal; polls += stopRequested()) {
    if (::poll(&answer, 1, kPollMilliseconds) > 0)
      return true;
    // The time is the user's to spend, in a debugger too.
    noteProgress();
  }
  return false;
}

Decision Callback::ask(std::string_view record) {
  while (!record.empty()) {
    ssize_t sent =
        ::send(connection.get(), record.data(), record.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR)
      break;
    record.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  std::array<char, 128> answer;
  for (size_t size = 0; size < answer.size() && awaitAnswer();) {
    ssize_t got = ::read(connection.get(), &answer[size], answer.size() - size);
    if (got <= 0)
      break;
    size += got;
    if (answer[size - 1] == '\n')
      return parseDecision({answer.data(), size - 1});
  }
  requestStop();
  return {};
}

} // namespace oslo::runtime
