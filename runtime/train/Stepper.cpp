//===- Stepper.cpp - One step, from upload to metrics ---------------------===//

#include "runtime/train/Stepper.h"

#include "runtime/support/Stopwatch.h"
#include "runtime/train/StepSettings.h"

#include <cmath>

namespace oslo::runtime {

using namespace program;

Stepper::Stepper(const Rank &rank, Job &job)
    : rank(rank), job(job), executor(rank), statistics(rank) {
  for (const InputSlot &slot : rank.stage().inputs)
    addMicrobatches(slot);
}

StepRecord Stepper::run(int64_t step, double rate, const LossScaling &scaling,
                        bool withMarks) {
  Stopwatch stopwatch;
  StepRecord record;
  for (const Microbatch &microbatch : microbatches)
    upload(microbatch, step);
  record.dataStall = stopwatch.seconds();
  if (withMarks)
    rank.device.mark(Lane::Compute);
  record.samples = job.order.samples(step);
  executor.runStep(stepSettings(job.options, rank.program.optimizer, step, rate,
                                record.samples, scaling),
                   withMarks);
  record.step = step + 1;
  record.loss = download(rank.stage().loss);
  record.gradNorm = std::sqrt(download(rank.stage().squaredGradNorm));
  record.statistics = statistics.collect();
  if (withMarks)
    rank.device.mark(Lane::Compute);
  record.seconds = stopwatch.seconds();
  record.learningRate = rate;
  record.scaling = scaling;
  return record;
}

void Stepper::addMicrobatches(const InputSlot &slot) {
  const Mesh &mesh = rank.program.mesh;
  const Input &input = rank.program.inputs.at(slot.input);
  int64_t rows = input.sharding.localShape[0];
  Coordinates coordinates = rank.coordinates();
  Shard tile = job.dataset.tileOf(slot.input, mesh, coordinates);
  uint64_t tileBytes = tile.size() * byteWidth(input.type);
  for (int64_t i = 0; i < mesh[indexOf(Axis::Microbatch)]; ++i) {
    coordinates[indexOf(Axis::Microbatch)] = i;
    microbatches.push_back(
        {slot.input, shardOffsets(mesh, input.sharding, coordinates)[0], rows,
         slot.offset + i * slot.stride, tile, tileBytes});
  }
  staging.resize(std::max(staging.size(), rows * tileBytes));
}

void Stepper::upload(const Microbatch &microbatch, int64_t step) {
  for (int64_t i = 0; i < microbatch.rows; ++i)
    job.dataset.readTile(
        microbatch.input, job.order.row(step, microbatch.firstPosition + i),
        microbatch.tile, staging.data() + i * microbatch.tileBytes);
  rank.device.upload(rank.device.arena() + microbatch.offset, staging.data(),
                     microbatch.rows * microbatch.tileBytes);
}

double Stepper::download(uint64_t offset) {
  float value = 0;
  rank.device.download(&value, rank.device.arena() + offset, sizeof(value));
  return value;
}

} // namespace oslo::runtime
