//===- Main.cpp - The command line of a planned binary --------------------===//

#include "runtime/train/Main.h"

#include "runtime/launch/Launcher.h"
#include "runtime/launch/Terminal.h"
#include "runtime/program/PlannedBinary.h"
#include "runtime/selftest/SelfTest.h"
#include "runtime/support/Text.h"
#include "runtime/train/Probe.h"
#include "runtime/train/Task.h"
#include "runtime/train/Trainer.h"

#include <algorithm>
#include <iostream>

namespace oslo::runtime {
namespace {

namespace fs = std::filesystem;
using program::Program;

constexpr int kFailure = 1, kWrongUsage = 2;

Task fitTask(const Program &program, std::span<const std::string> flags) {
  FitOptions options = parseFitOptions(flags);
  auto open = [&program, options](bool checksContents) {
    auto job = std::make_shared<Job>(program, options,
                                     checksContents ? Job::Checks::Contents
                                                    : Job::Checks::Headers);
    return Work{job->identity, [job](const Rank &rank) {
                  fit(rank, *job, terminalColumns());
                  return Ending::Done;
                }};
  };
  return {options.launch, options.words, options.saving.out,
          /*savesOnSignal=*/true, open};
}

/// `oslo calibrate` calls it, as `probe SECONDS OUTPUT`.
Task probeTask(const Program &program, std::span<const std::string> words) {
  checkIsProbe(program);
  std::optional<double> seconds =
      words.size() == 2 ? parseNumber<double>(words[0]) : std::nullopt;
  if (!seconds)
    throw UsageError("probe takes a number of seconds and a file to write");
  fs::path output = fs::absolute(words[1]);
  Work work{{}, [=](const Rank &rank) {
              probe(rank, *seconds, output);
              return Ending::Done;
            }};
  return {{},
          {words.begin(), words.end()},
          output.parent_path(),
          /*savesOnSignal=*/false,
          [=](bool) { return work; }};
}

template <typename Options> std::string flagsOf() {
  return describeFlags(Options().flags());
}

struct TaskCommand {
  /// The help leaves out a command without `usage`.
  std::string_view name, usage;
  Task (*parse)(const Program &, std::span<const std::string> flags);
  std::string (*describeFlags)();
};

constexpr std::array kCommands{
    TaskCommand{"fit", "--data FILE [flags]", fitTask, flagsOf<FitOptions>},
    TaskCommand{"probe", "", probeTask, nullptr},
};

const TaskCommand *findCommand(std::string_view name) {
  const auto *found = std::ranges::find(kCommands, name, &TaskCommand::name);
  return found == kCommands.end() ? nullptr : found;
}

class Command {
public:
  Command(int argc, char **argv, Backend &backend)
      : name(fs::path(argv[0]).filename()), words(argv + 1, argv + argc),
        backend(backend) {}

  void run() {
    std::optional<Program> appended = program::readPlannedBinary();
    if (!appended)
      fail(name, " holds no program; make a planned binary with `oslo build "
                 "MODEL -o trainer`");
    program = std::move(*appended);
    std::string first = words.empty() ? "" : words[0];
    const TaskCommand *command = findCommand(first);
    if (std::ranges::any_of(words, [](const std::string &word) {
          return word == "--help" || word == "-h";
        }))
      return printHelp(command && command->describeFlags ? *command
                                                         : kCommands[0]);
    if (first == "self-test")
      return runSelfTest();
    if (!command)
      throw UsageError(concat(words.empty()
                                  ? "no command was given"
                                  : "'" + first + "' is not a command",
                              "; try `", name, " fit --data FILE`, or --help"));
    runTask(*command);
  }

  /// Other ranks may be gone, so this does not run destructors that wait for
  /// them.
  [[noreturn]] void exitWith(int status, const std::string &message) const {
    if (placement.supervised)
      reportToLauncher(placement, message);
    else
      printError(placement.size > 1
                     ? concat("rank ", placement.rank, ": ", message)
                     : message);
    std::_Exit(status);
  }

private:
  void printHelp(const TaskCommand &shown) const {
    std::cout << "Usage: ";
    for (const TaskCommand &command : kCommands)
      if (!command.usage.empty())
        std::cout << name << " " << command.name << " " << command.usage
                  << "\n       ";
    std::cout << name << " self-test\n\nTrains " << program.model
              << ".\n  ranks: " << program::numRanks(program.mesh)
              << (program.target == program::Target::Cpu ? " (CPU)\n"
                                                         : " (GPU)\n");
    for (const program::Input &input : program.inputs)
      std::cout << "  input: " << input.name << " "
                << formatShape(input.sharding.shape) << "\n";
    std::cout << "\nThe flags of " << shown.name
              << " follow. Any may also come from --config FILE.\n\n"
              << shown.describeFlags();
  }

  void runSelfTest() {
    if (words.size() > 1)
      throw UsageError(
          concat("self-test takes no flags, but got '", words[1], "'"));
    backend.checkMachine(program, /*localRanks=*/1);
    selfTest(program, backend, std::cout);
  }

  /// Whether this process is a rank, and not the one to start them.
  bool findPlace() {
    int ranks = program::numRanks(program.mesh);
    std::optional<Placement> assigned = placementFromEnvironment();
    placement = assigned.value_or(Placement{});
    if (assigned && placement.size != ranks)
      fail(placement.size,
           " ranks were started, but this program was planned for ", ranks);
    if (placement.supervised)
      dieWithParent();
    else
      backend.checkMachine(program, assigned ? placement.localSize : ranks);
    return assigned || ranks == 1;
  }

  Rank connect() {
    Placement inMesh = placement;
    inMesh.rank = program::rankOfProcess(program, placement.rank);
    device = backend.makeDevice(program, inMesh);
    communicator = backend.makeCommunicator(program, inMesh, *device);
    communicator->barrier();
    return {program, inMesh.rank, *device, *communicator};
  }

  void runTask(const TaskCommand &command) {
    // The wrong machine is worth saying first, even with no flags at all.
    bool isRank = findPlace();
    Task task = command.parse(program, std::span(words).subspan(1));
    Work work = task.open(placement.rank == 0 && !placement.supervised);
    if (isRank)
      return runRank(task, work);
    work = {};
    words.resize(1);
    words.insert(words.end(), task.words.begin(), task.words.end());
    launchRanks();
  }

  void launchRanks() {
    int ranks = program::numRanks(program.mesh);
    std::vector<std::string> command = words;
    command.insert(command.begin(), fs::read_symlink("/proc/self/exe"));
    launchLocalRanks(command, ranks, [&](const fs::path &scratch) {
      return backend.launchPrefix(ranks, scratch);
    });
  }

  void runRank(const Task &task, const Work &work) {
    // Ranks of an outside launcher share no folder but the output.
    bool meetsInOutput = placement.size > 1 && !placement.supervised;
    if (meetsInOutput) {
      placement.rendezvous = task.folder / placement.rendezvous;
      fs::create_directories(placement.rendezvous);
    }
    Rank rank = connect();
    if (meetsInOutput && placement.rank == 0)
      fs::remove_all(placement.rendezvous);
    work.run(rank);
  }

  std::string name;
  std::vector<std::string> words;
  Backend &backend;
  Program program;
  Placement placement;
  std::unique_ptr<Device> device;
  std::unique_ptr<Communicator> communicator;
};

} // namespace

int trainerMain(int argc, char **argv, Backend &backend) {
  Command command(argc, argv, backend);
  try {
    command.run();
  } catch (const UsageError &error) {
    command.exitWith(kWrongUsage, error.what());
  } catch (const std::bad_alloc &) {
    command.exitWith(kFailure, "out of memory");
  } catch (const std::exception &error) {
    command.exitWith(kFailure, error.what());
  }
  return 0;
}

} // namespace oslo::runtime
