//===- Terminal.h - Talking to the user -------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_LAUNCH_TERMINAL_H
#define OSLO_RUNTIME_LAUNCH_TERMINAL_H

#include <string_view>

namespace oslo::runtime {

inline constexpr const char *kEraseLine = "\r\x1b[K";

/// Hands `terminalColumns` to ranks, whose output may pass through a launcher.
inline constexpr const char *kColumnsVariable = "OSLO_COLUMNS";

/// The width of the terminal that shows standard output, or 0 if there is none.
int terminalColumns();

/// Writes one line to standard error, in place of any progress bar.
void printError(std::string_view message);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LAUNCH_TERMINAL_H
