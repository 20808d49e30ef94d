//===- Launcher.h - Starting ranks, and watching over them ------*- C++ -*-===//

#ifndef OSLO_RUNTIME_LAUNCH_LAUNCHER_H
#define OSLO_RUNTIME_LAUNCH_LAUNCHER_H

#include "runtime/options/LaunchOptions.h"

namespace oslo::runtime {

/// Runs `command` as `ranks` processes, here or on the hosts of the options,
/// and holds their hub. Gives their exit status once all have finished, or
/// throws the `Verdict`. No process is left behind, even if this one is killed.
int launchRanks(const std::vector<std::string> &command, int ranks,
                const LaunchOptions &options);

/// What that would start, in a line for each host.
std::string describeLaunch(const std::vector<std::string> &command, int ranks,
                           const LaunchOptions &options);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LAUNCH_LAUNCHER_H
