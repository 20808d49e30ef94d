//===- RunFile.h - What log.jsonl does not say, in run.json -----*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_RUNFILE_H
#define OSLO_RUNTIME_TRAIN_RUNFILE_H

#include "runtime/control/Steering.h"
#include "runtime/execute/Rank.h"
#include "runtime/train/Job.h"
#include "runtime/train/Outcome.h"

#include <memory>

namespace oslo::runtime {

/// Keeps run.json up to date. Every rank must make it and make the same calls;
/// the leader has written the file by the time that any of them returns.
class RunFile {
public:
  /// Writes plan.json too, so that a run can be reported while it goes on. What
  /// an earlier run noted stays only if this one resumes it.
  RunFile(const Rank &rank, const Job &job);
  ~RunFile();

  /// Takes the memory of the fullest rank of each stage.
  void noteMemory();
  /// `summary` is JSON, and only the leader's counts.
  void noteProfile(const std::string &summary);
  void noteEnd(const Outcome &outcome, std::optional<Steering::Best> best);

private:
  struct Contents;
  void write();

  const Rank &rank;
  std::filesystem::path out;
  std::string monitored;
  std::unique_ptr<Contents> contents;
};

/// For a process that is about to exit, from any thread. Does nothing unless it
/// leads a run that has noted no end.
void noteFailure(const char *message) noexcept;

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_RUNFILE_H
