//===- Task.h - A command that takes all ranks ------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_TASK_H
#define OSLO_RUNTIME_TRAIN_TASK_H

#include "runtime/execute/Rank.h"
#include "runtime/launch/Facts.h"
#include "runtime/launch/Signals.h"
#include "runtime/options/LaunchOptions.h"

namespace oslo::runtime {

struct StartingState;

/// Adds the checkpoint's step, or else a hash of a few elements of each weight.
Facts addStart(Facts facts, const StartingState &start);

struct Work {
  /// What was found in the files. The binary and the flags are compared anyway.
  Facts facts;
  /// Owns what was opened. Every rank calls it once.
  std::function<Ending(const Rank &)> run;
};

struct Task {
  LaunchOptions launch;
  /// The flags to start the ranks with, as `parseFlags` gives them.
  std::vector<std::string> words;
  /// All ranks see it, so those of an outside launcher meet there.
  std::filesystem::path folder = ".";
  /// Whether the work asks `stopRequested`. If not, a signal ends it at once.
  bool savesOnSignal = false;
  /// Opens and checks the files, without a device. Every rank calls it, and so
  /// may a launcher, which drops the result. One of them gets `checksContents`.
  std::function<Work(bool checksContents)> open;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_TASK_H
