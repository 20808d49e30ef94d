//===- Processes.cpp - Child processes that never outlive us --------------===//

#include "runtime/launch/Processes.h"

#include "runtime/launch/Signals.h"
#include "runtime/support/Text.h"

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <fstream>
#include <iterator>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace oslo::runtime {
namespace {

std::set<pid_t> listChildren() {
  std::ifstream list(concat("/proc/self/task/", ::getpid(), "/children"));
  return {std::istream_iterator<pid_t>(list), {}};
}

std::vector<std::string>
environmentWith(const Processes::Environment &additions) {
  std::vector<std::string> entries;
  for (const auto &[name, value] : additions)
    entries.push_back(concat(name, "=", value));
  for (char **entry = environ; *entry; ++entry) {
    std::string text = *entry;
    if (!additions.contains(text.substr(0, text.find('='))))
      entries.push_back(text);
  }
  return entries;
}

std::vector<char *> nullTerminated(const std::vector<std::string> &strings) {
  std::vector<char *> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string &string : strings)
    pointers.push_back(const_cast<char *>(string.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

} // namespace

int Processes::Exit::code() const {
  constexpr int kSignalBase = 128;
  return WIFSIGNALED(status) ? kSignalBase + WTERMSIG(status)
                             : WEXITSTATUS(status);
}

std::string Processes::Exit::describe() const {
  if (!WIFSIGNALED(status))
    return concat("ended with status ", code());
  int signal = WTERMSIG(status);
  return concat("was killed by signal ", signal, " (",
                signal == SIGKILL ? "perhaps for want of memory"
                                  : ::strsignal(signal),
                ")");
}

Processes::Processes() : inherited(listChildren()) {
  // Orphans then become our children, where the destructor finds them.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::signal(SIGCHLD, SIG_DFL);
}

Processes::~Processes() {
  do {
    signalAll(SIGKILL);
    for (pid_t child : running)
      ::waitpid(child, nullptr, 0);
    running = listChildren();
    for (pid_t child : inherited)
      running.erase(child);
  } while (!running.empty());
}

pid_t Processes::start(const std::vector<std::string> &command,
                       const Environment &additions, std::optional<int> input) {
  std::vector<std::string> environment = environmentWith(additions);
  std::vector<char *> argv = nullTerminated(command),
                      envp = nullTerminated(environment);
  // A successful exec closes the pipe; a failed one sends its errno through it.
  std::array<int, 2> pipe{};
  if (::pipe2(pipe.data(), O_CLOEXEC) != 0)
    fail("cannot start ", command[0], ": ", describeErrno(errno));
  holdStopSignals(true);
  pid_t parent = ::getpid(), child = ::fork();
  int error = child < 0 ? errno : 0;
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (input) {
      ::setsid();
      ::dup2(*input, STDIN_FILENO);
    }
    if (::getppid() == parent)
      ::execvpe(argv[0], argv.data(), envp.data());
    error = errno;
    std::ignore = ::write(pipe[1], &error, sizeof(error));
    ::_exit(1);
  }
  holdStopSignals(false);
  ::close(pipe[1]);
  if (child > 0) {
    running.insert(child);
    std::ignore = ::read(pipe[0], &error, sizeof(error));
  }
  ::close(pipe[0]);
  if (error != 0)
    fail("cannot start ", command[0], ": ", describeErrno(error));
  return child;
}

void Processes::signalAll(int signal) const {
  for (pid_t child : running)
    ::kill(child, signal);
}

std::optional<Processes::Exit> Processes::reap() {
  for (pid_t child : running) {
    int status = 0;
    if (::waitpid(child, &status, WNOHANG) == child) {
      running.erase(child);
      return Exit{child, status};
    }
  }
  return std::nullopt;
}

} // namespace oslo::runtime
