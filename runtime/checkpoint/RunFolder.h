//===- RunFolder.h - The checkpoints in a run's folder ----------*- C++ -*-===//
//
// A checkpoint is written under a hidden name and renamed when it is whole, and
// it is hidden again before it is deleted. So whenever the process dies, each
// one that is listed is whole.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_CHECKPOINT_RUNFOLDER_H
#define OSLO_RUNTIME_CHECKPOINT_RUNFOLDER_H

#include "runtime/support/File.h"

#include <optional>
#include <vector>

namespace oslo::runtime {

/// Only the process that holds the `RunLock` may change it.
class RunFolder {
public:
  explicit RunFolder(std::filesystem::path out);

  /// The newest comes first.
  std::vector<int64_t> listSteps() const;
  std::filesystem::path checkpointAt(int64_t step) const;
  /// Where it lies while it is written.
  std::filesystem::path partialAt(int64_t step) const;

  /// Makes the partial checkpoint, whose files are synced, a listed one.
  void publish(int64_t step) const;
  /// Points the link `best` at a checkpoint, or removes it if there is none.
  void linkBest(int64_t step) const;
  /// Deletes all but the newest `count` and the best.
  void prune(int64_t count, int64_t bestStep) const;
  /// Keeps a damaged checkpoint, under the name that it returns.
  std::filesystem::path setAside(int64_t step) const;
  /// Deletes what an interrupted write or deletion left.
  void removeLeftovers() const;
  void removeCheckpoints() const;

  /// Notes that the folder's own weights are those after `step`.
  void noteModelAt(int64_t step) const;
  /// For a run that goes back to `step`, and will pass that of the weights
  /// again.
  void forgetModelAfter(int64_t step) const;
  /// The newest checkpoint, unless the folder's own weights are as new.
  std::optional<std::filesystem::path> findNewerThanModel() const;

  std::filesystem::path out, checkpoints;
  /// Where a run keeps links to the frozen parts, until it ends.
  std::filesystem::path held;
};

/// Held by one run at a time, until it is destroyed or its process ends.
class RunLock {
public:
  explicit RunLock(const std::filesystem::path &out);
  ~RunLock();

private:
  bool tryToTake();

  std::filesystem::path path;
  std::optional<File> file;
};

/// The first of STEM-1, STEM-2, ... that does not exist.
std::filesystem::path findFreeName(const std::filesystem::path &stem);

/// Whether `path` is `folder` or lies below it, once links are followed.
bool liesBelow(const std::filesystem::path &path,
               const std::filesystem::path &folder);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_CHECKPOINT_RUNFOLDER_H
