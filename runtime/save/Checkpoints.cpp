//===- Checkpoints.cpp - Saving a run as it goes --------------------------===//

#include "runtime/save/Checkpoints.h"

#include "runtime/execute/Together.h"
#include "runtime/save/FinalSave.h"
#include "runtime/save/Restore.h"
#include "runtime/support/Checksum.h"
#include "runtime/support/Hash.h"
#include "runtime/support/Pulse.h"

#include <csignal>
#include <iostream>
#include <random>
#include <set>

namespace oslo::runtime {

namespace fs = std::filesystem;

namespace {
struct Cancelled {};
} // namespace

Checkpoints::Checkpoints(const Rank &rank, const SaveOptions &options,
                         Metadata identity, StartingState &start, uint64_t seed)
    : rank(rank), options(options), start(start), folder(options.out) {
  // A limit on the size of files then fails a write, as a full disk does.
  std::signal(SIGXFSZ, SIG_IGN);
  runTogether(rank, [&] {
    if (rank.isLeader())
      lock.emplace(options.out);
  });
  restore(rank, options, identity, seed, start);
  keepConstants(rank.program, seed, start);
  nonce = rank.communicator.maxOverRanks(
      rank.isLeader() ? std::random_device()() : 0);
  manifest.identity = std::move(identity);
  manifest.step = wholeStep = start.stepsDone;
  if (start.checkpoint)
    bestStep = start.checkpoint->manifest.bestStep;
  if (options.everySteps > 0 || options.everySeconds > 0)
    prepare();
  sinceSave = {};
}

Checkpoints::~Checkpoints() {
  isCancelled = true;
  if (std::error_code ignored; rank.isLeader())
    fs::remove_all(folder.held, ignored);
}

bool Checkpoints::isEnabled() const {
  return options.everySteps > 0 || options.everySeconds > 0 ||
         manifest.step > 0;
}

bool Checkpoints::isDue(int64_t stepsDone) const {
  if (options.everySteps > 0)
    return stepsDone % options.everySteps == 0;
  return options.everySeconds > 0 && phase == Phase::Idle &&
         sinceSave.seconds() >= options.everySeconds;
}

std::optional<Checkpoints::Saved> Checkpoints::newest() const {
  if (wholeStep == 0)
    return std::nullopt;
  return Saved{wholeStep, folder.checkpointAt(wholeStep)};
}

//===----------------------------------------------------------------------===//
// Writing the parts
//===----------------------------------------------------------------------===//

uint32_t Checkpoints::saltOf(int64_t step, size_t part) const {
  return hashIndex(hashIndex(nonce, step), part);
}

static std::set<std::string> listNames(const Section &section) {
  std::set<std::string> names;
  for (const TensorRecord &record : section.tensors)
    names.insert(record.names.begin(), record.names.end());
  return names;
}

/// A run that never saves does not pay for this.
void Checkpoints::prepare() {
  snapshot.emplace(rank, listExtents(rank.program, start, rank.index),
                   options.snapshotBytes);
  manifest.frozen = layOutFrozen(rank.program, start, frozenSources);
  for (size_t i = 0; i < manifest.frozen.parts.size(); ++i)
    manifest.frozen.parts[i].salt = saltOf(/*step=*/0, i);
  if (start.checkpoint && listNames(start.checkpoint->manifest.frozen) ==
                              listNames(manifest.frozen)) {
    manifest.frozen = start.checkpoint->manifest.frozen;
    frozenStep = start.stepsDone;
    if (rank.isLeader())
      holdFrozen(frozenStep);
  }
}

void Checkpoints::append(PartWriter &to, std::string_view bytes) const {
  constexpr size_t kAtOnce = size_t{8} << 20;
  for (size_t done = 0; done < bytes.size(); done += kAtOnce) {
    if (isCancelled)
      throw Cancelled();
    to.append(bytes.substr(done, kAtOnce));
    noteProgress();
  }
}

void Checkpoints::writeFrozen() const {
  const auto &[parts, tensors] = manifest.frozen;
  if (frozenStep > 0 || rank.index >= std::ssize(parts))
    return;
  PartWriter to(folder.partialAt(manifest.step), parts[rank.index]);
  for (size_t i = 0; i < tensors.size(); ++i)
    if (tensors[i].pieces.front().part == size_t(rank.index))
      frozenSources[i].stream(
          [&](std::string_view bytes) { append(to, bytes); });
  to.finish();
}

void Checkpoints::runInBackground(std::function<void()> work) {
  task = std::async(std::launch::async, [work = std::move(work)] {
    return catchFailure([&] {
      try {
        work();
      } catch (const Cancelled &) { // NOLINT(bugprone-empty-catch)
        // Whoever cancelled it knows why.
      }
    });
  });
}

void Checkpoints::startWriting() {
  auto write = [this](std::string_view bytes) {
    if (!writer) {
      makeFolder(folder.partialAt(manifest.step));
      writer.emplace(folder.partialAt(manifest.step),
                     Part{nameOfPart("rank", rank.index),
                          snapshot->totalBytes(),
                          saltOf(manifest.step, rank.index)});
    }
    append(*writer, bytes);
  };
  std::string_view rest;
  failure = catchFailure([&] { rest = snapshot->take(write); });
  if (failure.empty())
    runInBackground([this, write, rest] {
      write(rest);
      writer->finish();
      writer.reset();
      writeFrozen();
    });
}

void Checkpoints::save(int64_t stepsDone, const Entries &entries, bool isBest) {
  if (stepsDone == manifest.step) {
    if (isBest && phase != Phase::Writing)
      finish();
    bestStep = isBest ? stepsDone : bestStep;
    if (isBest && phase == Phase::Idle && rank.isLeader())
      folder.linkBest(bestStep);
    return;
  }
  finish();
  Stopwatch waiting;
  if (!snapshot)
    prepare();
  manifest.step = stepsDone;
  manifest.entries = entries;
  bestStep = isBest ? stepsDone : bestStep;
  phase = Phase::Writing;
  isPolled = false;
  sinceSave = {};
  warnedSeconds = 0;
  startWriting();
  stall += waiting.seconds();
}

//===----------------------------------------------------------------------===//
// Making them a checkpoint
//===----------------------------------------------------------------------===//

static void linkOrCopy(const fs::path &from, const fs::path &to) {
  std::error_code error;
  fs::create_hard_link(from, to, error);
  if (!error)
    return;
  fs::copy_file(from, to);
  syncPath(to);
  noteProgress();
}

/// So that a checkpoint can be moved away while the run goes on.
void Checkpoints::holdFrozen(int64_t step) const {
  std::error_code ignored;
  for (const Part &part : manifest.frozen.parts) {
    fs::create_directory(folder.held, ignored);
    fs::create_hard_link(folder.checkpointAt(step) / part.name,
                         folder.held / part.name, ignored);
  }
}

void Checkpoints::commit(int64_t best, bool prunes) {
  fs::path partial = folder.partialAt(manifest.step);
  if (manifest.changing.parts.empty()) {
    manifest.changing = layOutChanging(rank.program, start);
    for (const auto &[name, contents] : start.files)
      manifest.files[name] = {contents.size(), checksum(contents)};
  }
  for (size_t i = 0; i < manifest.changing.parts.size(); ++i) {
    Part &part = manifest.changing.parts[i];
    part.salt = saltOf(manifest.step, i);
    if (!fs::exists(partial / part.name))
      fail("rank 0 does not see ", partial / part.name,
           ", but all ranks must share the folder of --out");
  }
  if (frozenStep > 0)
    for (const Part &part : manifest.frozen.parts)
      linkOrCopy((fs::exists(folder.held / part.name)
                      ? folder.held
                      : folder.checkpointAt(frozenStep)) /
                     part.name,
                 partial / part.name);
  manifest.bestStep = best;
  writeFiles(partial, start.files);
  writeFiles(partial, {{kManifestFile, formatManifest(manifest)}});
  folder.publish(manifest.step);
  holdFrozen(manifest.step);
  folder.linkBest(best);
  if (!options.keepLast || !prunes)
    return;
  if (std::string reason =
          catchFailure([&] { folder.prune(*options.keepLast, best); });
      !reason.empty())
    std::cerr << concat("warning: an old checkpoint stays: ", reason, "\n");
}

/// A save by time waits for the one before, so a hung disk would pass unseen.
void Checkpoints::warnIfSlow() {
  constexpr double kLeastSeconds = 10;
  double seconds = sinceSave.seconds();
  if (options.everySeconds == 0 ||
      seconds <
          std::max({kLeastSeconds, options.everySeconds, 2 * warnedSeconds}))
    return;
  warnedSeconds = seconds;
  std::cerr << concat("warning: rank ", rank.index,
                      " has been writing the checkpoint of step ",
                      manifest.step, " for ", int64_t(seconds),
                      " s, and no other is saved until that ends; check the "
                      "disk of ",
                      options.out, "\n");
}

uint64_t Checkpoints::status() {
  isPolled = true;
  if (task.valid()) {
    if (task.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
      warnIfSlow();
      return Busy;
    }
    failure = task.get();
  }
  return failure.empty() ? Done : Failed;
}

void Checkpoints::settle(uint64_t agreedStatus) {
  if (isPolled)
    advance(agreedStatus);
}

void Checkpoints::advance(uint64_t agreedStatus) {
  if (agreedStatus == Failed)
    giveUp();
  if (agreedStatus == Busy || phase == Phase::Idle)
    return;
  isPolled = false;
  if (phase == Phase::Committing) {
    phase = Phase::Idle;
    wholeStep = frozenStep = manifest.step;
    return;
  }
  phase = Phase::Committing;
  if (rank.isLeader())
    runInBackground(
        [this, best = bestStep, prunes = manifest.step != distrustedStep] {
          commit(best, prunes);
        });
}

void Checkpoints::finish() {
  if (phase == Phase::Idle)
    return;
  Stopwatch waiting;
  while (phase != Phase::Idle) {
    if (task.valid())
      task.wait();
    advance(rank.communicator.maxOverRanks(status()));
  }
  stall += waiting.seconds();
}

void Checkpoints::discard() {
  isCancelled = true;
  if (task.valid())
    failure = task.get();
  writer.reset();
  rank.communicator.barrier();
  if (std::error_code ignored; rank.isLeader())
    fs::remove_all(folder.partialAt(manifest.step), ignored);
  rank.communicator.barrier();
  phase = Phase::Idle;
}

void Checkpoints::dropAfter(int64_t lastGoodStep) {
  if (phase == Phase::Writing && manifest.step > lastGoodStep)
    discard();
  finish();
}

void Checkpoints::giveUp() {
  discard();
  std::string reason = shareFirst(rank, failure);
  fail("the checkpoint of step ", manifest.step,
       " could not be saved: ", reason,
       wholeStep > 0 ? concat("; that of step ", wholeStep,
                              " is whole, so put this right and add --resume")
                     : "; put this right, and start again");
}

void Checkpoints::saveOutput() {
  finish();
  // The checkpoint that the run resumed may have been deleted since.
  if (wholeStep > start.stepsDone && start.stepsDone > 0)
    runTogether(rank, [&] {
      WholeTensors kept = Checkpoint(folder.checkpointAt(wholeStep)).model;
      for (ParameterSource &source : start.parameters)
        if (source.weights)
          source.weights = kept.at(source.names.front());
      for (auto &[name, tensor] : start.carried)
        tensor = kept.at(name);
    });
  runtime::saveOutput(rank, start, options.out);
  if (wholeStep > 0 && rank.isLeader())
    folder.noteModelAt(wholeStep);
}

} // namespace oslo::runtime
