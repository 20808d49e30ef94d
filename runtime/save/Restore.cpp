//===- Restore.cpp - Where a run starts -----------------------------------===//

#include "runtime/save/Restore.h"

#include "runtime/checkpoint/RunFolder.h"
#include "runtime/execute/Together.h"
#include "runtime/launch/Signals.h"
#include "runtime/save/Output.h"
#include "runtime/state/Sources.h"

#include <algorithm>
#include <iostream>
#include <set>

namespace oslo::runtime {

namespace fs = std::filesystem;
using program::Program;

static constexpr const char *kWayOut =
    "; to start a new run from its weights, pass it as --weights";

static void checkIdentity(const Checkpoint &checkpoint,
                          const Metadata &identity) {
  for (const auto &[key, value] : identity) {
    auto saved = checkpoint.manifest.identity.find(key);
    bool isSaved = saved != checkpoint.manifest.identity.end();
    if (!isSaved || saved->second != value)
      fail("cannot resume: ", checkpoint.folder, " was saved with ",
           isSaved ? concat(key, " ", saved->second) : "no " + key,
           ", but this run has ", key, " ", value, kWayOut);
  }
}

/// A moving average may be begun or dropped as a run resumes.
static void findStates(const Program &program, const Checkpoint &checkpoint,
                       StartingState &start) {
  std::set<std::string> used;
  for (const program::Stage &stage : program.stages) {
    for (const program::ParameterSlot &slot : stage.parameters) {
      const std::string &name = program.parameters[slot.parameter].name;
      for (const StateSlot &state : statesOf(program, slot)) {
        used.insert(state.name);
        auto saved = checkpoint.states.find(state.name);
        if (saved != checkpoint.states.end() && saved->second.contains(name))
          start.parameters[slot.parameter].states[state.name] =
              saved->second.at(name);
        else if (state.name != kAverageState)
          fail("cannot resume: ", checkpoint.folder, " has no ", state.name,
               " of '", name, "', which this trainer's optimizer needs",
               kWayOut);
      }
    }
  }
  for (const auto &[name, tensors] : checkpoint.states)
    if (!used.contains(name) && name != kAverageState)
      fail("cannot resume: ", checkpoint.folder, " has the optimizer state ",
           name, ", but this trainer keeps none", kWayOut);
}

static StartingState openCheckpoint(const Program &program,
                                    const WeightPaths &given,
                                    const Metadata &identity,
                                    const fs::path &path) {
  auto checkpoint = std::make_shared<const Checkpoint>(path);
  checkIdentity(*checkpoint, identity);
  StartingState start = stateFromWeights(program, checkpoint->model, path);
  if (!checkpoint->adapter.empty())
    takeAdapter(program, checkpoint->adapter,
                checkpoint->readFile(kAdapterConfigFile), path, start);
  for (const ParameterSource &source : start.parameters)
    if (!source.weights && !source.names.empty())
      fail("cannot resume: ", path, " has no ",
           trainsAdapter(program) ? "adapter '" : "tensor '",
           source.names.front(), "'", kWayOut);
  findStates(program, *checkpoint, start);
  start.stepsDone = checkpoint->manifest.step;
  start.entries = checkpoint->manifest.entries;
  start.given = given;
  start.checkpoint = checkpoint;
  return start;
}

static void gatherFiles(const Program &program, const SaveOptions &options,
                        StartingState &start) {
  Files &files = start.files;
  files.clear();
  if (start.checkpoint)
    for (const auto &[name, file] : start.checkpoint->manifest.files)
      files[name] = start.checkpoint->readFile(name);
  files.erase(kConfigFile);
  files.erase(kAdapterConfigFile);
  if (!options.tokenizer.empty())
    files = readTokenizerFlag(options.tokenizer);
  for (const fs::path &weights : {start.given.adapter, start.given.model})
    if (files.empty())
      files = readTokenizer(folderOf(weights));
  for (const char *name : {kConfigFile, kAdapterConfigFile})
    if (program.files.contains(name))
      files[name] = program.files.at(name);
}

[[noreturn]] static void failOnDamage(const RunFolder &folder,
                                      const std::string &newest) {
  fail("cannot resume, as no checkpoint in ", folder.checkpoints,
       " is whole: ", newest,
       "; restore one from a copy, or start again with --overwrite");
}

StartingState findStart(const Program &program, const WeightPaths &weights,
                        const SaveOptions &options, const Metadata &identity,
                        bool checksContents) {
  RunFolder folder(options.out);
  std::string damage;
  for (int64_t step :
       options.resume ? folder.listSteps() : std::vector<int64_t>()) {
    try {
      return openCheckpoint(program, weights, identity,
                            folder.checkpointAt(step));
    } catch (const Damage &error) {
      damage = damage.empty() ? error.what() : damage;
    }
  }
  if (!damage.empty())
    failOnDamage(folder, damage);
  StartingState start = stateFromFiles(program, weights, checksContents);
  if (checksContents) {
    gatherFiles(program, options, start);
    checkOutputIsFree(program, options, start);
  }
  return start;
}

/// Says what is wrong with the checkpoint, or nothing if all ranks loaded it.
static std::string tryCheckpoint(const Rank &rank, const SaveOptions &options,
                                 const Metadata &identity, uint64_t seed,
                                 const fs::path &path, StartingState &start) {
  std::string damage;
  runTogether(rank, [&] {
    try {
      if (!start.checkpoint || start.checkpoint->folder != path)
        start = openCheckpoint(rank.program, start.given, identity, path);
      if (rank.isLeader()) {
        start.checkpoint->checkParts();
        gatherFiles(rank.program, options, start);
      }
      loadState(rank, start, seed);
    } catch (const Damage &error) {
      damage = error.what();
    }
  });
  return shareFirst(rank, damage);
}

/// Returns false if there is no checkpoint. The leader's list counts, as others
/// may see the folder late.
static bool resume(const Rank &rank, const SaveOptions &options,
                   const Metadata &identity, uint64_t seed,
                   StartingState &start) {
  RunFolder folder(options.out);
  std::vector<int64_t> steps;
  runTogether(rank, [&] {
    if (rank.isLeader())
      steps = folder.listSteps();
  });
  std::vector<std::string> damages;
  while (auto step = int64_t(rank.communicator.maxOverRanks(
             damages.size() < steps.size() ? steps[damages.size()] : 0))) {
    std::string damage = tryCheckpoint(rank, options, identity, seed,
                                       folder.checkpointAt(step), start);
    if (!damage.empty()) {
      damages.push_back(damage);
      continue;
    }
    runTogether(rank, [&] {
      for (size_t i = 0; rank.isLeader() && i < damages.size(); ++i)
        std::cerr << concat("warning: ", damages[i],
                            "; that checkpoint is now ",
                            folder.setAside(steps[i]),
                            ", and the run goes on from step ", step, "\n");
    });
    return true;
  }
  if (!damages.empty())
    failOnDamage(folder, damages.front());
  return false;
}

void restore(const Rank &rank, const SaveOptions &options,
             const Metadata &identity, uint64_t seed, StartingState &start) {
  if (!options.resume || !resume(rank, options, identity, seed, start)) {
    runTogether(rank, [&] {
      if (start.checkpoint)
        fail(start.checkpoint->folder, " is not there for rank 0; all ranks ",
             "must see the same --out");
      if (rank.isLeader()) {
        gatherFiles(rank.program, options, start);
        checkOutputIsFree(rank.program, options, start);
      }
      loadState(rank, start, seed);
    });
  }
  // A user who sees a wrong --out presses Ctrl-C while the weights load.
  if (options.overwrite && rank.communicator.maxOverRanks(stopRequested()))
    fail("a signal came before the first step, so ", options.out,
         " is left as it was");
  runTogether(rank, [&] {
    if (!rank.isLeader())
      return;
    RunFolder folder(options.out);
    folder.removeLeftovers();
    folder.forgetModelAfter(start.stepsDone);
    if (start.checkpoint)
      folder.linkBest(start.checkpoint->manifest.bestStep);
    else
      clearOutput(options, start);
    // A configuration must not part from the weights that it describes.
    Files files = start.files;
    files.erase(kAdapterConfigFile);
    if (holdsModel(options.out))
      files.erase(kConfigFile);
    writeFiles(options.out, files);
  });
}

} // namespace oslo::runtime
