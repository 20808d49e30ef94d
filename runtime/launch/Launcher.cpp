//===- Launcher.cpp - Starting ranks, and watching over them --------------===//

#include "runtime/launch/Launcher.h"

#include "runtime/launch/Hub.h"
#include "runtime/launch/Node.h"
#include "runtime/launch/Placement.h"
#include "runtime/launch/Terminal.h"
#include "runtime/support/Shell.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cerrno>
#include <numeric>
#include <sys/socket.h>
#include <thread>
#include <unistd.h>

namespace oslo::runtime {
namespace {

bool isHere(const Host &host) {
  return host.name == "localhost" || host.name == kLoopback ||
         host.name == hostName();
}

std::vector<Host> findHosts(int ranks, const LaunchOptions &options) {
  if (options.hostfile.empty())
    return {{hostName(), 0, ranks}};
  return readHostfile(options.hostfile, ranks, options.ranksPerHost);
}

/// The binary's path is all that the host's shell gets to read.
Fields remoteCommand(const Host &host, const std::string &binary,
                     const LaunchOptions &options) {
  Fields words = options.remoteShell;
  if (words.empty())
    words = {"ssh", "-T", "-o", "BatchMode=yes"};
  words.insert(words.end(), {host.name, concat("exec ", quoteForShell(binary),
                                               " ", kNodeCommand)});
  return words;
}

Processes::Environment variablesToPass(const LaunchOptions &options) {
  Processes::Environment variables = options.environment;
  for (char **entry = environ; *entry; ++entry)
    if (std::string_view text = *entry;
        text.starts_with("NCCL_") || text.starts_with("OSLO_"))
      variables.emplace(text.substr(0, text.find('=')),
                        text.substr(text.find('=') + 1));
  return variables;
}

Hub::Settings hubFor(const std::vector<Host> &hosts, Pace pace,
                     const LaunchOptions &options) {
  Fields names;
  for (const Host &host : hosts)
    names.insert(names.end(), host.ranks, host.name);
  return {"the launcher",
          std::ranges::all_of(hosts, isHere) ? Fields{kLoopback}
                                             : ownAddresses(options.interface),
          names, pace};
}

class Launch {
public:
  Launch(const Fields &command, int ranks, const LaunchOptions &options)
      : hosts(findHosts(ranks, options)), pace(options.timeoutSeconds, ranks),
        hub(hubFor(hosts, pace, options)) {
    Order order{{},
                ranks,
                std::filesystem::current_path(),
                command,
                variablesToPass(options)};
    order.environment[kInvitationVariable] = hub.invitation().format();
    order.environment[kColumnsVariable] = concat(terminalColumns());
    for (const Host &host : hosts) {
      order.host = host;
      if (isHere(host))
        localRanks.merge(order.start(processes));
      else
        startRemotely(order, remoteCommand(host, command[0], options));
    }
  }

  int supervise() {
    WakingClock clock(pace);
    for (double nextLook = 0; !hub.isOver(); hub.serve()) {
      if (double now = clock.read(); now >= nextLook) {
        nextLook = now + pace.beat / 4;
        lookAtProcesses();
      }
    }
    if (hub.verdict()) {
      awaitProcesses(pace.grace + pace.beat);
      // A host kills what is left of its ranks when its input ends.
      bool hasHosts = !remotes.empty();
      remotes.clear();
      awaitProcesses(hasHosts ? pace.grace : 0);
      throw Verdict(*hub.verdict());
    }
    for (const Processes::Exit &exit : awaitProcesses(pace.limit))
      if (localRanks.contains(exit.process) && exit.code() != hub.finalStatus())
        fail("after its work was done, rank ", localRanks[exit.process], " ",
             exit.describe());
    return *hub.finalStatus();
  }

private:
  struct Remote {
    Host host;
    std::string shell;
    Line input;
  };

  void startRemotely(const Order &order, const Fields &command) {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      fail("cannot start ", command[0], ": ", describeErrno(errno));
    Line input{Socket(ends[0])};
    Descriptor theirs(ends[1]);
    pid_t process = processes.start(command, {}, theirs.get());
    order.send(input);
    remotes.emplace(process, Remote{order.host, command[0], std::move(input)});
  }

  void lookAtProcesses() {
    for (auto &[process, remote] : remotes)
      remote.input.flush();
    while (std::optional<Processes::Exit> exit = processes.reap()) {
      if (localRanks.contains(exit->process)) {
        hub.noteDeath(localRanks[exit->process], exit->describe());
      } else if (!hub.hasTrouble() || !hub.isFull()) {
        const auto &[host, shell, input] = remotes.at(exit->process);
        for (int local = 0; local < host.ranks; ++local)
          hub.noteDeath(
              host.firstRank + local,
              concat("cannot run, as `", shell, "` ", exit->describe()));
      }
    }
  }

  std::vector<Processes::Exit> awaitProcesses(double seconds) {
    std::vector<Processes::Exit> exits;
    for (WakingClock clock(pace); !processes.empty() && clock.read() < seconds;)
      if (std::optional<Processes::Exit> exit = processes.reap())
        exits.push_back(*exit);
      else
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return exits;
  }

  std::vector<Host> hosts;
  Pace pace;
  Hub hub;
  Processes processes;
  std::map<pid_t, int> localRanks;
  std::map<pid_t, Remote> remotes;
};

std::string quoteAll(const Fields &words) {
  std::string text;
  for (const std::string &word : words)
    text += " " + quoteForShell(word);
  return text;
}

} // namespace

int launchRanks(const Fields &command, int ranks,
                const LaunchOptions &options) {
  return Launch(command, ranks, options).supervise();
}

std::string describeLaunch(const Fields &command, int ranks,
                           const LaunchOptions &options) {
  std::string text = concat("each rank runs", quoteAll(command), "\n");
  for (const Host &host : findHosts(ranks, options)) {
    std::vector<int> own(host.ranks);
    std::iota(own.begin(), own.end(), host.firstRank);
    text += concat(nameRanks(own), " on ", host.name, ": ",
                   isHere(host)
                       ? "started here"
                       : "started by" +
                             quoteAll(remoteCommand(host, command[0], options)),
                   "\n");
  }
  return text;
}

} // namespace oslo::runtime
