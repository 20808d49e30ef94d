//===- Node.h - The ranks of one host ---------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_LAUNCH_NODE_H
#define OSLO_RUNTIME_LAUNCH_NODE_H

#include "runtime/launch/Hostfile.h"
#include "runtime/launch/Line.h"
#include "runtime/launch/Processes.h"

namespace oslo::runtime {

/// The command of a planned binary that runs `serveNode`.
inline constexpr const char *kNodeCommand = "node";

/// What a launcher wants of a host. It travels on the standard input, so that
/// no shell reads it and no list of processes shows the invitation.
struct Order {
  Host host;
  int size = 0;
  std::string folder;
  std::vector<std::string> command;
  Processes::Environment environment;

  void send(Line &line) const;
  /// Starts the host's ranks here. Gives each one's rank by its process.
  std::map<pid_t, int> start(Processes &processes) const;
};

/// Carries out the order on the standard input, and gives an exit status. The
/// ranks are killed if that input ends, or soon after one of them has failed.
int serveNode();

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LAUNCH_NODE_H
