//===- Terminal.cpp - Talking to the user ---------------------------------===//

#include "runtime/launch/Terminal.h"

#include "runtime/support/Text.h"

#include <cstdlib>
#include <iostream>
#include <sys/ioctl.h>
#include <unistd.h>

namespace oslo::runtime {

int terminalColumns() {
  if (const char *inherited = std::getenv(kColumnsVariable))
    return parseNumber<int>(inherited).value_or(0);
  const char *terminal = std::getenv("TERM");
  winsize window{};
  // mpirun gives its ranks a terminal of no width, even when it is piped.
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 ||
      (terminal && std::string_view(terminal) == "dumb"))
    return 0;
  return window.ws_col;
}

void printError(std::string_view message) {
  std::cout << (terminalColumns() > 0 ? kEraseLine : "") << std::flush;
  std::cerr << concat("error: ", message, "\n");
}

} // namespace oslo::runtime
