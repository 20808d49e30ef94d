//===- Launcher.h - Starting and stopping local ranks -----------*- C++ -*-===//

#ifndef OSLO_RUNTIME_LAUNCH_LAUNCHER_H
#define OSLO_RUNTIME_LAUNCH_LAUNCHER_H

#include "runtime/launch/Placement.h"

#include <functional>
#include <string>
#include <vector>

namespace oslo::runtime {

/// See `Backend::launchPrefix`.
using LaunchPrefix = std::function<std::vector<std::string>(
    const std::filesystem::path &scratch)>;

/// Runs `command` as `ranks` processes, and blocks until all have ended. If one
/// fails, stops the others and throws an `Error` with its reason. On SIGINT,
/// SIGTERM or SIGHUP, stops them all and dies of that signal. No process and no
/// file is left behind.
void launchLocalRanks(const std::vector<std::string> &command, int ranks,
                      const LaunchPrefix &prefix);

/// For a supervised rank that is about to exit: gives the launcher its reason.
/// The first report of a run is the one shown.
void reportToLauncher(const Placement &placement,
                      const std::string &message) noexcept;

/// Has this process killed when its parent ends, however that happens.
void dieWithParent();

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LAUNCH_LAUNCHER_H
