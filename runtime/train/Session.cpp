//===- Session.cpp - One process of a task --------------------------------===//

#include "runtime/train/Session.h"

#include "runtime/launch/Launcher.h"
#include "runtime/launch/Meeting.h"
#include "runtime/launch/Terminal.h"
#include "runtime/support/File.h"
#include "runtime/support/Hash.h"
#include "runtime/support/Pulse.h"
#include "runtime/support/Text.h"
#include "runtime/train/RunFile.h"

#include <iostream>
#include <set>
#include <unistd.h>

namespace oslo::runtime {
namespace {

using program::Program;

constexpr const char *kOwnBinary = "/proc/self/exe";

/// What the ranks must share before they open a file.
Facts describeCommand(const std::string &command, const Task &task) {
  // These may differ by host. The contents of the files are compared later.
  static const std::set<std::string> kLocal{
      "--bind-cores", "--callbacks", "--data",       "--env",
      "--interface",  "--out",       "--rendezvous", "--tokenizer",
      "--val-data",   "--weights"};
  Facts facts{{"the binary",
               concat(std::hex, hashBytes(MappedFile(kOwnBinary).bytes()))},
              {"the command", command}};
  for (const std::string &word : task.words) {
    size_t equals = word.find('=');
    std::string flag = word.substr(0, equals);
    if (kLocal.contains(flag))
      continue;
    std::string &values = facts[flag];
    if (equals != std::string::npos)
      values += (values.empty() ? "" : " then ") + word.substr(equals + 1);
  }
  return facts;
}

class Session {
public:
  Session(const Program &program, Backend &backend, const Task &task,
          Placement placement)
      : program(program), backend(backend), task(task),
        placement(std::move(placement)) {}

  int run(const std::string &command) {
    if (task.launch.bindsCores) {
      bindToCores(placement);
      placement.mayBeBound = true;
    }
    // Other ranks may be gone, so a failure runs no destructor of a member.
    try {
      if (placement.size > 1 || placement.isSupervised())
        meet(command);
      return work();
    } catch (...) {
      Verdict failure = describeException();
      end(meeting ? meeting->channel().report(failure) : failure);
    }
  }

private:
  void meet(const std::string &command) {
    Facts facts = describeCommand(command, task);
    // Held so that a verdict finds `meeting` whole.
    std::unique_lock lock(ending);
    meeting.emplace(placement, task.launch, task.folder,
                    [this](const Verdict &verdict) { end(verdict); });
    lock.unlock();
    placement.channel = &meeting->channel();
    placement.channel->follow(placement.parent);
    placement.channel->agree(facts);
    meeting->withdrawInvitation();
  }

  Work open() {
    Computing computing;
    bool wasChecked = placement.isSupervised() && task.launch.hostfile.empty();
    if (!wasChecked)
      backend.checkMachine(program, placement.localSize);
    return task.open(/*checksContents=*/!wasChecked && placement.rank == 0);
  }

  int work() {
    Work work = open();
    if (meeting)
      meeting->channel().agree(work.facts);
    Placement inMesh = placement;
    inMesh.rank = program::rankOfProcess(program, placement.rank);
    {
      Computing computing;
      device = backend.makeDevice(program, inMesh);
    }
    communicator = backend.makeCommunicator(program, inMesh, *device);
    communicator->barrier();
    int status = work.run({program, inMesh.rank, *device, *communicator}) ==
                         Ending::Stopped
                     ? kStoppedStatus
                     : 0;
    communicator->barrier();
    // A launcher may kill the other ranks as soon as one exits.
    std::cout.flush();
    if (meeting)
      meeting->channel().finish(status);
    return status;
  }

  /// Of the rank's thread and the side channel's, the first does it.
  [[noreturn]] void end(const Verdict &verdict) {
    constexpr unsigned kSecondsToPrint = 2;
    ending.lock();
    bool isAlone = placement.size == 1 && !placement.isSupervised();
    // The output or the folder may be what hangs.
    if (!isAlone)
      ::alarm(kSecondsToPrint);
    bool isToldForUs =
        placement.isSupervised() && meeting && !meeting->channel().hasLostHub();
    if (!isToldForUs)
      printError(isAlone
                     ? verdict.what()
                     : concat("[rank ", placement.rank, "] ", verdict.what()));
    if (meeting)
      meeting->withdrawInvitation();
    noteFailure(verdict.what());
    std::_Exit(verdict.status);
  }

  const Program &program;
  Backend &backend;
  const Task &task;
  Placement placement;
  std::mutex ending;
  std::optional<Meeting> meeting;
  std::unique_ptr<Device> device;
  std::unique_ptr<Communicator> communicator;
};

int launch(const Program &program, Backend &backend, const std::string &command,
           const Task &task) {
  int ranks = program::numRanks(program.mesh);
  std::vector<std::string> words{std::filesystem::read_symlink(kOwnBinary),
                                 command};
  words.insert(words.end(), task.words.begin(), task.words.end());
  if (task.launch.isDryRun) {
    std::cout << describeLaunch(words, ranks, task.launch);
    return 0;
  }
  // With a hostfile, this machine need have neither a device nor the files.
  if (task.launch.hostfile.empty()) {
    backend.checkMachine(program, ranks);
    task.open(/*checksContents=*/true);
  }
  return launchRanks(words, ranks, task.launch);
}

} // namespace

int runTask(const Program &program, Backend &backend,
            const std::string &command, const Task &task) {
  std::optional<Placement> placement = placementFromEnvironment();
  if (task.savesOnSignal)
    catchStopSignals(/*isFirstProcess=*/!placement);
  holdStopSignals(false);
  for (const auto &[name, value] : task.launch.environment)
    ::setenv(name.c_str(), value.c_str(), /*overwrite=*/1);

  int ranks = program::numRanks(program.mesh);
  bool wantsLauncher = task.launch.isDryRun || !task.launch.hostfile.empty();
  if (!placement && (ranks > 1 || wantsLauncher))
    return launch(program, backend, command, task);
  if (placement && !placement->isSupervised() && wantsLauncher)
    throw UsageError(concat(task.launch.isDryRun ? "--dry-run" : "--hostfile",
                            " is for a binary that starts its own ranks, but "
                            "another launcher has started this one"));
  if (placement && placement->size != ranks)
    fail(placement->size, placement->size == 1 ? " rank was" : " ranks were",
         " started, but this program was planned for ", ranks,
         "; this is rank ", placement->rank, " (on ", hostName(), ")");
  return Session(program, backend, task, placement.value_or(Placement{}))
      .run(command);
}

Verdict describeException() {
  constexpr int kWrongUsage = 2;
  try {
    throw;
  } catch (const Verdict &verdict) {
    return verdict;
  } catch (const UsageError &error) {
    return Verdict(error.what(), kWrongUsage);
  } catch (const std::bad_alloc &) {
    return Verdict("out of memory");
  } catch (const std::exception &error) {
    return Verdict(error.what());
  }
}

} // namespace oslo::runtime
