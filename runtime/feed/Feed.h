//===- Feed.h - One rank's batches, read ahead ------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_FEED_FEED_H
#define OSLO_RUNTIME_FEED_FEED_H

#include "runtime/data/PythonStream.h"
#include "runtime/execute/Rank.h"
#include "runtime/feed/RowReader.h"

#include <condition_variable>
#include <mutex>
#include <thread>

namespace oslo::runtime {

/// The same on all ranks, but for the wait.
struct Batch {
  /// How many rows are real. They come first, and the others repeat them.
  int64_t samples = 0;
  int64_t epoch = 0;
  bool endsEpoch = false;
  /// Whether the data has run out for good, as a Python iterator does.
  bool isLast = false;
  double waitSeconds = 0;
};

/// Thrown on all ranks, before any has begun the batch.
class FeedFailure : public Error {
public:
  using Error::Error;
};

/// Reads a rank's tiles on a thread of its own. Every rank makes the same
/// calls, even one without inputs. Between `start`s, nothing is allocated.
class Feed {
public:
  /// The dataset must outlive it, and stay where it is.
  Feed(const Dataset &dataset, const Rank &rank,
       std::span<const program::InputSlot> slots);
  ~Feed() { stop(); }

  /// Begins to read at `from`, and reads no more than `batches`. It may be
  /// called again, for another pass.
  void start(DataPosition from = {}, std::optional<int64_t> batches = {});

  /// Waits for the next batch, and uploads it to the slots. If any rank could
  /// not read it, all throw `FeedFailure`.
  Batch next();

  /// Likewise, but hands over the rows of each slot, by its index, and of each
  /// micro-batch. They are valid during the call.
  using Taker = std::function<void(size_t slot, int64_t microbatch,
                                   std::span<const std::byte> rows)>;
  Batch next(const Taker &take);

  /// After the batch that `next` gave last.
  DataPosition position() const { return taken; }

private:
  /// Consecutive positions of the batch, for one input.
  struct Microbatch {
    size_t slot;
    int64_t index, firstPosition, rows;
    uint64_t bufferOffset;
  };
  struct Buffer {
    std::shared_ptr<std::byte> bytes;
    Batch batch;
    DataPosition after;
  };

  void stop();
  void awaitBatch();
  void readAhead(DataPosition from, int64_t batches);
  void fill(Buffer &buffer, const DataPosition &at);
  PythonStream::Reply request(const DataPosition &at, int64_t step);

  const Dataset &dataset;
  const Rank &rank;
  std::vector<program::InputSlot> slots;
  /// One for each slot.
  std::vector<Tile> tiles;
  std::vector<Microbatch> microbatches;
  DataPosition taken;

  // The thread's, while it runs.
  RowReader reader;
  std::optional<PythonStream> stream;
  std::vector<int64_t> requestedRows;

  /// A ring. Those from `emptied` to `filled` are not the thread's.
  std::vector<Buffer> buffers;
  std::mutex mutex;
  std::condition_variable changed;
  size_t filled = 0, emptied = 0;
  bool isReading = false;
  std::exception_ptr failure;
  std::thread thread;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_FEED_FEED_H
