//===- Processes.h - Child processes that never outlive us ------*- C++ -*-===//

#ifndef OSLO_RUNTIME_LAUNCH_PROCESSES_H
#define OSLO_RUNTIME_LAUNCH_PROCESSES_H

#include <map>
#include <optional>
#include <set>
#include <string>
#include <sys/types.h>
#include <vector>

namespace oslo::runtime {

/// Use it from the main thread.
class Processes {
public:
  using Environment = std::map<std::string, std::string>;

  /// The children write their standard error to `errorDescriptor`.
  explicit Processes(int errorDescriptor);
  Processes(const Processes &) = delete;
  Processes &operator=(const Processes &) = delete;
  /// Kills the children and all their descendants, and waits for them.
  ~Processes();

  /// `additions` go on top of this process's environment.
  void start(const std::vector<std::string> &command,
             const Environment &additions);

  /// The wait status of one child that has ended, if any has. Does not block.
  std::optional<int> reap();
  bool empty() const { return running.empty(); }

private:
  int errorDescriptor;
  std::set<pid_t> running;
  /// Children that were here before, such as the `tee` of a shell.
  std::set<pid_t> inherited;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LAUNCH_PROCESSES_H
