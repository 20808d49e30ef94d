//===- Checkpoints.h - Saving a run as it goes ------------------*- C++ -*-===//
//
// A save copies the rank's state to host memory, and a thread writes it while
// the steps go on. Once all ranks have agreed that their parts are on disk, the
// leader's thread makes the checkpoint whole and deletes older ones.
//
// Every rank calls each method that is not const, at the same point.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_SAVE_CHECKPOINTS_H
#define OSLO_RUNTIME_SAVE_CHECKPOINTS_H

#include "runtime/checkpoint/RunFolder.h"
#include "runtime/options/SaveOptions.h"
#include "runtime/save/Snapshot.h"
#include "runtime/support/Stopwatch.h"

#include <atomic>
#include <future>
#include <utility>

namespace oslo::runtime {

class Checkpoints {
public:
  /// Takes the folder of `--out`, in which nothing may have been changed yet,
  /// and loads the device. `start` comes from `findStart`, and may become an
  /// earlier checkpoint. It must outlive this object.
  Checkpoints(const Rank &rank, const SaveOptions &options, Metadata identity,
              StartingState &start, uint64_t seed);
  /// Gives up a checkpoint whose parts are still being written.
  ~Checkpoints();

  /// Whether the last step should be saved: the flags ask for checkpoints, or
  /// the folder has some, which would else turn a resumed run back.
  bool isEnabled() const;
  /// By this rank's clock, so the ranks must agree on it. The clock calls for
  /// no save while one is under way.
  bool isDue(int64_t stepsDone) const;

  /// This rank's word for the agreement after a step. It does not block.
  uint64_t status();
  /// Takes the largest of those. Throws on all ranks if one could not write.
  void settle(uint64_t agreedStatus);

  /// Waits for any save before it, and returns when the state is copied. The
  /// best checkpoint is not deleted. Saving a step again only marks it as that.
  void save(int64_t stepsDone, const Entries &entries, bool isBest = false);
  /// Waits until the last save is whole.
  void finish();
  /// For a run that diverged: finishes, but gives up a save of a later step.
  void dropAfter(int64_t lastGoodStep);
  /// Says that a step's weights may be broken. A save of it deletes no other.
  void distrust(int64_t step) { distrustedStep = step; }
  /// The seconds that this rank spent waiting in saves since the last call.
  double takeStall() { return std::exchange(stall, 0); }

  struct Saved {
    int64_t step;
    std::filesystem::path folder;
  };
  /// Of those that are known to be whole.
  std::optional<Saved> newest() const;

  /// Finishes, and writes the trained model or adapter.
  void saveOutput();

private:
  enum class Phase : uint8_t { Idle, Writing, Committing };
  /// The worse is the larger.
  enum Status : uint8_t { Done, Busy, Failed };

  void prepare();
  void startWriting();
  void writeFrozen() const;
  void append(PartWriter &to, std::string_view bytes) const;
  void holdFrozen(int64_t step) const;
  void commit(int64_t best, bool prunes);
  void warnIfSlow();
  void runInBackground(std::function<void()> work);
  void advance(uint64_t agreedStatus);
  void discard();
  [[noreturn]] void giveUp();
  uint32_t saltOf(int64_t step, size_t part) const;

  const Rank &rank;
  SaveOptions options;
  StartingState &start;
  RunFolder folder;
  std::optional<RunLock> lock;
  /// Tells this run's parts from those of any other.
  uint64_t nonce = 0;

  Phase phase = Phase::Idle;
  int64_t wholeStep = 0, bestStep = 0, distrustedStep = 0;
  /// The checkpoint that holds the frozen parts, or 0 if none does yet.
  int64_t frozenStep = 0;
  /// Whether `status` was called since the phase began.
  bool isPolled = false;
  Stopwatch sinceSave;
  double stall = 0, warnedSeconds = 0;
  std::string failure;

  // While `task` runs, these are its own.
  Manifest manifest;
  std::vector<WholeTensor> frozenSources;
  std::optional<Snapshot> snapshot;
  std::optional<PartWriter> writer;

  std::atomic<bool> isCancelled = false;
  std::future<std::string> task;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SAVE_CHECKPOINTS_H
