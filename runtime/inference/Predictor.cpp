//===- Predictor.cpp - Outputs, as parts of whole tensors -----------------===//

#include "runtime/inference/Predictor.h"

#include "runtime/execute/Shard.h"
#include "runtime/launch/Signals.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace oslo::runtime {

using namespace program;

/// Whether no rank before this one holds the same shard.
static bool holdsFirstCopy(const Sharding &sharding, const Coordinates &at) {
  AxisSet distinct = bitOf(Axis::Pipeline);
  for (AxisSet axes : sharding.splits)
    distinct |= axes;
  for (unsigned axis = 0; axis < kNumAxes; ++axis)
    if (!(distinct & (AxisSet{1} << axis)) && at[axis] != 0)
      return false;
  return true;
}

void Predictor::collect(const Delivery &delivery, int microbatch,
                        const std::byte *data, int64_t samples,
                        const Taker &take) {
  size_t chosen = std::ranges::find(wanted, delivery.output) - wanted.begin();
  const Output &output = rank.program.outputs[delivery.output];
  Coordinates at = rank.coordinates();
  at[indexOf(Axis::Microbatch)] = microbatch;
  if (chosen == wanted.size() || !holdsFirstCopy(output.sharding, at))
    return;

  std::vector<int64_t> shape = output.sharding.shape;
  std::vector<int64_t> extents = output.sharding.localShape;
  std::vector<int64_t> starts =
      shardOffsets(rank.program.mesh, output.sharding, at);
  shape[0] = samples;
  extents[delivery.dim] = delivery.extent;
  starts[delivery.dim] += delivery.start;
  Shard piece(shape, extents, starts);
  uint64_t width = byteWidth(output.type);
  for (int64_t begin = 0; begin < piece.size(); begin += kStagingElements) {
    int64_t end = std::min(piece.size(), begin + kStagingElements);
    staging.resize((end - begin) * width);
    rank.device.download(staging.data(), data + begin * width, staging.size());
    piece.forEachRun(begin, end, [&](Shard::Run run) {
      take(chosen, run.global,
           std::span(staging).subspan((run.local - begin) * width,
                                      run.length * width));
    });
  }
}

void Predictor::run(int64_t samples, const Taker &take) {
  if (rank.communicator.maxOverRanks(stopRequested()))
    fail("a signal stopped the predictions, so none were written");
  executor.predict(
      forwardSettings(seed, runs++, samples),
      [&](const Delivery &delivery, int microbatch, const std::byte *data) {
        collect(delivery, microbatch, data, samples, take);
      });
}

void Predictor::runInto(PredictionFile &file, int64_t samples, int64_t row,
                        int64_t step) {
  run(samples,
      [&](size_t column, int64_t first, std::span<const std::byte> elements) {
        file.write({column, row, step, first}, elements);
      });
}

std::vector<PredictionFile::Column> Predictor::columns() const {
  std::vector<PredictionFile::Column> columns;
  for (uint32_t index : wanted) {
    const Output &output = rank.program.outputs[index];
    columns.push_back(
        {output.name,
         {output.storedShape.begin() + 1, output.storedShape.end()},
         output.type});
  }
  return columns;
}

} // namespace oslo::runtime
