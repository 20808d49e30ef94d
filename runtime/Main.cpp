//===- Main.cpp - The command line of a planned binary --------------------===//

#include "runtime/Main.h"

#include "runtime/inference/Inference.h"
#include "runtime/launch/Node.h"
#include "runtime/launch/Terminal.h"
#include "runtime/profile/Probe.h"
#include "runtime/program/EntryPoints.h"
#include "runtime/program/PlannedBinary.h"
#include "runtime/selftest/SelfTest.h"
#include "runtime/support/Text.h"
#include "runtime/train/Session.h"
#include "runtime/train/Trainer.h"

#include <algorithm>
#include <iostream>

namespace oslo::runtime {
namespace {

namespace fs = std::filesystem;
using program::Program;

Task fitTask(Program &program, std::span<const std::string> flags) {
  FitOptions options = parseFitOptions(flags);
  std::vector entries{program::EntryPoint::Train};
  if (options.validation.isOn())
    entries.push_back(program::EntryPoint::Evaluate);
  keepEntryPoints(program, entries);
  auto open = [&program, options](bool checksContents) {
    auto job = std::make_shared<Job>(program, options,
                                     checksContents ? Job::Checks::Contents
                                                    : Job::Checks::Headers);
    Facts facts = addStart(job->identity, job->start);
    if (job->validation)
      facts["validation data"] = job->validation->identity()["data"];
    return Work{facts, [job](const Rank &rank) {
                  return fit(rank, *job, terminalColumns());
                }};
  };
  return {options.launch, options.words, options.saving.out,
          /*savesOnSignal=*/true, open};
}

/// `oslo calibrate` calls it, as `probe SECONDS OUTPUT`.
Task probeTask(Program &program, std::span<const std::string> words) {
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
  Task (*parse)(Program &, std::span<const std::string> flags);
  std::string (*describeFlags)();
};

constexpr std::array kCommands{
    TaskCommand{"fit", "--data FILE [flags]", fitTask, flagsOf<FitOptions>},
    TaskCommand{"evaluate", "--weights PATH --data FILE [flags]", evaluateTask,
                flagsOf<EvaluateOptions>},
    TaskCommand{"predict", "--weights PATH --data FILE --out FILE [flags]",
                predictTask, flagsOf<PredictOptions>},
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

  int run() {
    std::string first = words.empty() ? "" : words[0];
    if (first == kNodeCommand)
      return serveNode();
    std::optional<Program> appended = program::readPlannedBinary();
    if (first == "doctor")
      return runDoctor(appended ? &*appended : nullptr);
    if (!appended)
      fail(name, " holds no program; make a planned binary with `oslo build "
                 "MODEL -o trainer`");
    program = std::move(*appended);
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
    // The wrong machine is worth saying first, even with no flags at all.
    if (words.size() == 1 && !placementFromEnvironment())
      backend.checkMachine(program, program::numRanks(program.mesh));
    return runTask(program, backend, first,
                   command->parse(program, std::span(words).subspan(1)));
  }

private:
  int printHelp(const TaskCommand &shown) const {
    std::cout << "Usage: ";
    for (const TaskCommand &command : kCommands)
      if (!command.usage.empty())
        std::cout << name << " " << command.name << " " << command.usage
                  << "\n       ";
    std::cout << name << " self-test\n       " << name << " doctor\n\nTrains "
              << program.model
              << ".\n  ranks: " << program::numRanks(program.mesh)
              << (program.target == program::Target::Cpu ? " (CPU)\n"
                                                         : " (GPU)\n");
    for (const program::Input &input : program.inputs)
      std::cout << "  input: " << input.name << " "
                << formatShape(input.sharding.shape) << "\n";
    std::cout << "\nThe flags of " << shown.name
              << " follow. Any may also come from --config FILE.\n\n"
              << shown.describeFlags();
    return 0;
  }

  /// `oslo build --bundle` copies what `--files` lists.
  int runDoctor(const Program *planned) {
    bool listsFiles = words.size() == 2 && words[1] == "--files";
    if (words.size() > 1 && !listsFiles)
      throw UsageError(concat("doctor takes no flag but --files, and got '",
                              words.back(), "'"));
    std::vector<Need> needs = backend.listNeeds(planned);
    if (listsFiles) {
      for (const std::string &file : listBundle(needs))
        std::cout << file << "\n";
    } else if (!printNeeds(needs, std::cout)) {
      fail("this machine lacks what ", name, " needs; see the lines above");
    }
    return 0;
  }

  int runSelfTest() {
    if (words.size() > 1)
      throw UsageError(
          concat("self-test takes no flags, but got '", words[1], "'"));
    keepEntryPoints(program, listEntryPoints(program));
    backend.checkMachine(program, /*localRanks=*/1);
    selfTest(program, backend, std::cout);
    return 0;
  }

  std::string name;
  std::vector<std::string> words;
  Backend &backend;
  Program program;
};

} // namespace

int trainerMain(int argc, char **argv, Backend &backend) try {
  return Command(argc, argv, backend).run();
} catch (...) {
  Verdict failure = describeException();
  printError(failure.what());
  return failure.status;
}

} // namespace oslo::runtime
