//===- LaunchOptions.h - Where ranks run, and how they meet -----*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIONS_LAUNCHOPTIONS_H
#define OSLO_RUNTIME_OPTIONS_LAUNCHOPTIONS_H

#include "runtime/options/Flag.h"

#include <map>

namespace oslo::runtime {

struct LaunchOptions {
  double timeoutSeconds = 600;
  std::filesystem::path hostfile;
  std::optional<int64_t> ranksPerHost;
  /// The words before a host's name and a shell command; empty for ssh.
  std::vector<std::string> remoteShell;
  std::map<std::string, std::string> environment;
  bool bindsCores = false;
  bool isDryRun = false;
  std::string interface;
  std::filesystem::path rendezvous;

  FlagGroup flags();
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIONS_LAUNCHOPTIONS_H
