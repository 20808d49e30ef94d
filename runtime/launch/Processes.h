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

/// Use it from the main thread. The children are killed if this process is.
class Processes {
public:
  using Environment = std::map<std::string, std::string>;

  struct Exit {
    pid_t process;
    /// That of waitpid(2).
    int status;

    /// As a shell gives it.
    int code() const;
    /// "ended with status 5"
    std::string describe() const;
  };

  Processes();
  Processes(const Processes &) = delete;
  Processes &operator=(const Processes &) = delete;
  /// Kills the children and all their descendants, and waits for them.
  ~Processes();

  /// `additions` go on top of this process's environment. The child starts with
  /// the stop signals held. With an `input` for its standard input, it leaves
  /// the terminal, whose Ctrl-C would end ssh.
  pid_t start(const std::vector<std::string> &command,
              const Environment &additions, std::optional<int> input = {});

  void signalAll(int signal) const;
  /// One child that has ended, if any has. Does not block.
  std::optional<Exit> reap();
  bool empty() const { return running.empty(); }

private:
  std::set<pid_t> running;
  /// Children that were here before, such as the `tee` of a shell.
  std::set<pid_t> inherited;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LAUNCH_PROCESSES_H
