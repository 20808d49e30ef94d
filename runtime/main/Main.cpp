//===- Main.cpp - The command line of a planned binary --------------------===//

#include "runtime/main/Main.h"

#include "runtime/inference/Inference.h"
#include "runtime/launch/Node.h"
#include "runtime/launch/Terminal.h"
#include "runtime/profile/Probe.h"
#include "runtime/program/EntryPoints.h"
#include "runtime/program/PlannedBinary.h"
#include "runtime/selftest/SelfTest.h"
#include "runtime/support/Suggestion.h"
#include "runtime/support/Text.h"
#include "runtime/train/Session.h"
#include "runtime/train/Trainer.h"

#include <algorithm>
#include <iostream>
#include <sstream>
#include <utility>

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

std::string flagsOfDoctor() {
  return "Flags:\n  --files                 only list the libraries that a "
         "bundle would hold\n";
}

struct CommandInfo {
  /// The help leaves out a command without `summary`.
  std::string_view name, usage, summary;
  /// Null for a command that starts no ranks.
  Task (*parse)(Program &, std::span<const std::string> flags);
  std::string (*describeFlags)();
  /// Flags, a line for each example. test_manual.py runs them.
  std::string_view examples;
};

constexpr std::array kCommands{
    CommandInfo{
        "fit", " --data FILE [flags]", "Train the model, and save it", fitTask,
        flagsOf<FitOptions>,
        " --weights gpt2/ --data tokens.npy --steps 200 --out run\n"
        " --data tokens.npy --val-data val.npy --save-every 30m --resume"},
    CommandInfo{"evaluate", " --weights PATH --data FILE [flags]",
                "Give the model's loss and metrics over some data",
                evaluateTask, flagsOf<EvaluateOptions>,
                " --weights run --data test.npy --out metrics.json"},
    CommandInfo{"predict", " --weights PATH --data FILE --out FILE [flags]",
                "Write the model's outputs for some data", predictTask,
                flagsOf<PredictOptions>,
                " --weights run --data test.npy --out outputs.safetensors"},
    CommandInfo{
        "self-test", "",
        "Compare each kernel and library call with a reference, on one device",
        nullptr, nullptr, ""},
    CommandInfo{
        "doctor", " [--files]",
        "Say what this machine has for this binary, and how to get the rest",
        nullptr, flagsOfDoctor, ""},
    CommandInfo{"probe", "", "", probeTask, nullptr, ""},
};

const CommandInfo *findCommand(std::string_view name) {
  const auto *found = std::ranges::find(kCommands, name, &CommandInfo::name);
  return found == kCommands.end() ? nullptr : found;
}

bool asksForHelp(std::string_view word) {
  return word == "--help" || word == "-h";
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
    bool wantsHelp = std::ranges::any_of(words, asksForHelp);
    if (first == "doctor" && !wantsHelp)
      return runDoctor(appended ? &*appended : nullptr);
    if (!appended)
      fail(name, " holds no program; make a planned binary with `oslo build "
                 "MODEL -o trainer`");
    program = std::move(*appended);
    const CommandInfo *command = findCommand(first);
    if (wantsHelp)
      return printHelp(command && !command->summary.empty() ? *command
                                                            : kCommands[0]);
    if (first == "self-test")
      return runSelfTest();
    if (!command)
      refuseCommand();
    // The wrong machine is worth saying first, even with no flags at all.
    if (words.size() == 1 && !placementFromEnvironment())
      backend.checkMachine(program, program::numRanks(program.mesh));
    return runTask(program, backend, first,
                   command->parse(program, std::span(words).subspan(1)));
  }

private:
  [[noreturn]] void refuseCommand() const {
    std::string wayOut =
        concat("; try `", name, " fit --data FILE`, or --help");
    if (words.empty())
      throw UsageError("no command was given" + wayOut);
    std::vector<std::string_view> names;
    for (const CommandInfo &command : kCommands)
      if (!command.summary.empty())
        names.push_back(command.name);
    throw UsageError(concat("'", words[0], "' is not a command",
                            suggest(words[0], names).value_or(wayOut)));
  }

  int printHelp(const CommandInfo &shown) const {
    std::string_view lead = "Usage: ";
    for (const CommandInfo &command : kCommands)
      if (!command.summary.empty())
        std::cout << std::exchange(lead, "       ") << name << " "
                  << command.name << command.usage << "\n";
    std::cout << "\nTrains " << program.model
              << ".\n  ranks: " << program::numRanks(program.mesh)
              << (program.target == program::Target::Cpu ? " (CPU)\n"
                                                         : " (GPU)\n");
    for (const program::Input &input : program.inputs)
      std::cout << "  input: " << input.name << " "
                << formatShape(input.sharding.shape) << "\n";
    std::cout << "\n" << shown.name << ": " << shown.summary << ".\n";
    if (shown.parse)
      std::cout << "Any of its flags may also come from --config FILE, as a "
                   "JSON object.\n";
    if (shown.describeFlags)
      std::cout << "\n" << shown.describeFlags();
    std::cout << "\nExit status: 0 done, 1 bad input or failure, 2 wrong "
                 "usage, 75 fit was stopped.\n\nExamples:\n";
    std::istringstream examples(concat(shown.examples, "\n"));
    for (std::string flags; std::getline(examples, flags);)
      std::cout << "  ./" << name << " " << shown.name << flags << "\n";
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
