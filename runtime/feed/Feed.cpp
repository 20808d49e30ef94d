//===- Feed.cpp - One rank's batches, read ahead --------------------------===//

#include "runtime/feed/Feed.h"

#include "runtime/execute/Together.h"
#include "runtime/support/Stopwatch.h"

#include <algorithm>
#include <csignal>

namespace oslo::runtime {

using namespace program;

Feed::Feed(const Dataset &dataset, const Rank &rank,
           std::span<const InputSlot> slots)
    : dataset(dataset), rank(rank), slots(slots.begin(), slots.end()),
      reader(dataset) {
  const Mesh &mesh = rank.program.mesh;
  uint64_t bytes = 0;
  for (const InputSlot &slot : slots) {
    const Sharding &sharding = dataset.inputs.at(slot.input).sharding;
    Coordinates coordinates = rank.coordinates();
    const Tile &tile =
        tiles.emplace_back(dataset, slot.input, mesh, coordinates);
    int64_t rows = sharding.localShape[0];
    for (int64_t i = 0; i < mesh[indexOf(Axis::Microbatch)]; ++i) {
      coordinates[indexOf(Axis::Microbatch)] = i;
      microbatches.push_back({tiles.size() - 1, i,
                              shardOffsets(mesh, sharding, coordinates)[0],
                              rows, bytes});
      bytes += rows * tile.bytes;
    }
  }
  // One is enough to read beside a step, as uploading frees it. More even out
  // a disk's delays.
  constexpr uint64_t kMaxBytes = 64 << 20, kMaxBuffers = 4;
  buffers.resize(std::clamp<uint64_t>(kMaxBytes / (bytes + 1), 1, kMaxBuffers));
  for (Buffer &buffer : buffers)
    buffer.bytes = rank.device.allocateSource(bytes);
  if (dataset.streamed)
    requestedRows.resize(dataset.batchSize());
}

void Feed::stop() {
  if (!thread.joinable())
    return;
  {
    std::scoped_lock lock(mutex);
    isReading = false;
  }
  changed.notify_all();
  if (stream)
    stream->interrupt();
  thread.join();
  stream.reset();
}

void Feed::start(DataPosition from, std::optional<int64_t> batches) {
  stop();
  taken = from;
  filled = emptied = 0;
  failure = nullptr;
  if (batches == 0)
    return;
  if (from.batch >= dataset.stepsPerEpoch().value_or(INT64_MAX))
    fail("cannot go on from batch ", from.batch,
         " of an epoch, as the data has "
         "only ",
         *dataset.stepsPerEpoch());
  if (dataset.streamed)
    stream.emplace(dataset.streamed->header.path);
  isReading = true;
  thread =
      std::thread(&Feed::readAhead, this, from, batches.value_or(INT64_MAX));
}

void Feed::readAhead(DataPosition from, int64_t batches) {
  // Signals are for the thread that steps.
  sigset_t signals;
  sigfillset(&signals);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  std::unique_lock lock(mutex);
  for (bool hasMore = true; hasMore;) {
    changed.wait(
        lock, [&] { return !isReading || filled - emptied < buffers.size(); });
    if (!isReading)
      break;
    Buffer &buffer = buffers[filled % buffers.size()];
    lock.unlock();
    try {
      fill(buffer, from);
    } catch (...) {
      lock.lock();
      failure = std::current_exception();
      break;
    }
    from = buffer.after;
    hasMore = --batches > 0 && !buffer.batch.isLast;
    lock.lock();
    ++filled;
    changed.notify_all();
  }
  isReading = false;
  changed.notify_all();
}

PythonStream::Reply Feed::request(const DataPosition &at, int64_t step) {
  const BatchOrder &order = dataset.order;
  int64_t rows = dataset.rows() ? order.samples(step) : 0;
  for (int64_t i = 0; i < rows; ++i)
    requestedRows[i] = order.sample(step, i).row;
  return stream->fetch({numRanks(rank.program.mesh), order.batchSize,
                        order.dropLast, dataset.seed, at, rows},
                       std::span(requestedRows).first(rows));
}

void Feed::fill(Buffer &buffer, const DataPosition &at) {
  const BatchOrder &order = dataset.order;
  int64_t step = at.epoch * order.stepsPerEpoch() + at.batch;
  PythonStream::Reply reply =
      stream ? request(at, step)
             : PythonStream::Reply{order.samples(step), 0, 0, 0};
  Batch &batch = buffer.batch;
  batch = {reply.samples, at.epoch,
           dataset.rows() ? at.batch + 1 == order.stepsPerEpoch()
                          : reply.endsEpoch != 0,
           reply.isLast != 0};
  buffer.after = batch.endsEpoch
                     ? DataPosition{at.epoch + 1, 0}
                     : DataPosition{at.epoch, at.batch + 1, reply.digest};
  dataset.checkFull(batch.samples);

  for (const Microbatch &microbatch : microbatches) {
    const Tile &tile = tiles[microbatch.slot];
    std::byte *destination = buffer.bytes.get() + microbatch.bufferOffset;
    for (int64_t i = 0; i < microbatch.rows; ++i, destination += tile.bytes) {
      int64_t position = (microbatch.firstPosition + i) % batch.samples;
      if (!stream)
        reader.read(tile, order.sample(step, position), destination);
      else
        reader.readStreamed(tile, position,
                            dataset.streamed->header.isIndexed
                                ? requestedRows[position]
                                : at.batch * order.batchSize + position,
                            destination);
    }
  }
  reader.forget();
}

Batch Feed::next() {
  return next([this](size_t slot, int64_t microbatch,
                     std::span<const std::byte> rows) {
    uint64_t offset = slots[slot].offset + microbatch * slots[slot].stride;
    rank.device.upload(rank.device.arena() + offset, rows.data(), rows.size());
  });
}

void Feed::awaitBatch() {
  std::unique_lock lock(mutex);
  changed.wait(lock, [&] { return emptied < filled || !isReading; });
  if (emptied == filled && failure)
    std::rethrow_exception(failure);
  if (emptied == filled)
    fail("the data has ended, but the run wants another batch");
}

Batch Feed::next(const Taker &take) {
  Stopwatch waiting;
  std::string own = catchFailure([this] { awaitBatch(); });
  double waitSeconds = waiting.seconds();
  if (std::string reason = shareFirst(rank, own); !reason.empty())
    throw FeedFailure(reason);

  const Buffer &buffer = buffers[emptied % buffers.size()];
  Batch batch = buffer.batch;
  batch.waitSeconds = waitSeconds;
  for (const Microbatch &microbatch : microbatches)
    take(microbatch.slot, microbatch.index,
         {buffer.bytes.get() + microbatch.bufferOffset,
          microbatch.rows * tiles[microbatch.slot].bytes});
  taken = buffer.after;
  std::unique_lock lock(mutex);
  ++emptied;
  lock.unlock();
  changed.notify_all();
  return batch;
}

} // namespace oslo::runtime
