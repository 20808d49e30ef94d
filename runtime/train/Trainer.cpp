//===- Trainer.cpp - The training loop of one rank ------------------------===//

#include "runtime/train/Trainer.h"

#include "runtime/support/Text.h"
#include "runtime/train/Adapter.h"
#include "runtime/train/Checkpoint.h"
#include "runtime/train/Executor.h"
#include "runtime/train/Profiler.h"
#include "runtime/train/Progress.h"
#include "runtime/train/RunFile.h"
#include "runtime/train/Statistics.h"
#include "runtime/train/StepSettings.h"

#include <algorithm>
#include <cmath>
#include <iostream>

namespace oslo::runtime {
namespace {

using namespace program;

/// Runs steps, from upload to metrics, without allocating.
class Stepper {
public:
  Stepper(const Rank &rank, Job &job)
      : rank(rank), job(job), executor(rank), statistics(rank),
        hostBytes(rank.communicator.maxOverRanks(rank.device.hostBytes())) {
    for (const InputSlot &slot : rank.stage().inputs)
      addMicrobatches(slot);
  }

  /// `step` counts from 0. `withMarks` is for a profile.
  StepRecord run(int64_t step, const LossScaling &scaling, bool withMarks) {
    auto start = std::chrono::steady_clock::now();
    for (const Microbatch &microbatch : microbatches)
      upload(microbatch, step);
    if (withMarks)
      rank.device.mark(Lane::Compute);
    executor.runStep(stepSettings(job.options, rank.program.optimizer, step,
                                  job.totalSteps, job.order.samples(step),
                                  scaling),
                     withMarks);
    StepRecord record;
    record.step = step + 1;
    record.loss = download(rank.stage().loss);
    record.gradNorm = std::sqrt(download(rank.stage().squaredGradNorm));
    record.statistics = statistics.collect();
    if (withMarks)
      rank.device.mark(Lane::Compute);
    record.seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
            .count();
    record.learningRate = learningRate(job.options, step, job.totalSteps);
    record.peakBytes = rank.communicator.maxOverRanks(rank.device.peakBytes());
    record.hostBytes = hostBytes;
    record.scaling = scaling;
    return record;
  }

private:
  /// Consecutive positions of the batch, for one input.
  struct Microbatch {
    uint32_t input;
    int64_t firstPosition, rows;
    uint64_t offset;
    Shard tile;
    uint64_t tileBytes;
  };

  void addMicrobatches(const InputSlot &slot) {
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

  void upload(const Microbatch &microbatch, int64_t step) {
    for (int64_t i = 0; i < microbatch.rows; ++i)
      job.dataset.readTile(
          microbatch.input, job.order.row(step, microbatch.firstPosition + i),
          microbatch.tile, staging.data() + i * microbatch.tileBytes);
    rank.device.upload(rank.device.arena() + microbatch.offset, staging.data(),
                       microbatch.rows * microbatch.tileBytes);
  }

  double download(uint64_t offset) {
    float value = 0;
    rank.device.download(&value, rank.device.arena() + offset, sizeof(value));
    return value;
  }

  const Rank &rank;
  Job &job;
  Executor executor;
  Statistics statistics;
  uint64_t hostBytes;
  std::vector<Microbatch> microbatches;
  std::vector<std::byte> staging;
};

/// What never changes is copied from its source, where it has all its bits.
std::vector<SavedTensor> weightsToSave(const Program &program,
                                       const StartingState &start) {
  std::vector<SavedTensor> weights;
  for (uint32_t parameter = 0; parameter < program.parameters.size();
       ++parameter) {
    const ParameterSource &source = start.parameters[parameter];
    bool isFrozen = program.parameters[parameter].role == ParameterRole::Frozen;
    if (firstSlot(program, parameter))
      for (const std::string &name : source.names)
        weights.push_back({name, parameter, std::nullopt,
                           isFrozen ? source.weights : std::nullopt});
  }
  for (const auto &[name, tensor] : start.carried)
    weights.push_back({name, 0, std::nullopt, tensor});
  return weights;
}

bool liesIn(const std::filesystem::path &weights,
            const std::filesystem::path &folder) {
  std::error_code ignored;
  return equivalent(weights, folder, ignored) ||
         (!is_directory(weights, ignored) &&
          equivalent(absolute(weights).parent_path(), folder, ignored));
}

/// Beside an adapter, the model is saved only if no file holds it as it is now.
void saveOutput(const Rank &rank, const Job &job,
                std::vector<SavedTensor> weights) {
  const Program &program = rank.program;
  const std::filesystem::path &out = job.options.saving.out;
  bool hasAdapter = trainsAdapter(program);
  if (hasAdapter)
    saveAdapter(rank, weights, out);
  else if (rank.isLeader())
    removeAdapter(out);
  bool savesModel =
      !hasAdapter || job.weights.model.empty() ||
      std::ranges::any_of(program.parameters, [](const Parameter &parameter) {
        return parameter.origins || (parameter.role == ParameterRole::Buffer &&
                                     isInFiles(parameter));
      });
  if (savesModel)
    saveModel(rank, weights, out);
  else if (rank.isLeader() && !liesIn(job.weights.model, out))
    removeModel(out);
  saveFiles(rank, out);
  if (rank.isLeader())
    std::cout << "saved the "
              << (!hasAdapter  ? "model"
                  : savesModel ? "model and its adapter"
                               : "adapter")
              << " in " << out.string() << std::endl;
}

/// Lets an overflow pass while the loss scale can be lowered.
void checkFinite(const StepRecord &record, RunFile &runFile) {
  bool lossIsFinite = std::isfinite(record.loss);
  if (lossIsFinite && (!record.isSkipped() || record.scaling.canBackOff()))
    return;
  std::optional<float> scale = record.scaling.scale;
  std::string message = concat(
      "the ", lossIsFinite ? "gradient norm" : "loss", " of step ", record.step,
      " is ",
      std::isnan(lossIsFinite ? record.gradNorm : record.loss) ? "not a number"
                                                               : "infinite",
      lossIsFinite && scale ? concat(" even at a loss scale of ", *scale) : "",
      ", so training stopped without saving; ",
      record.step == 1 ? "check the weights and the data"
                       : "try a lower --lr, or a --warmup",
      scale ? ", or build with --dtype bf16, whose range is wider" : "");
  runFile.noteDivergence(record.step, message);
  fail(message);
}

std::string describeStart(const Job &job) {
  if (job.start.stepsDone > 0)
    return concat("the checkpoint of step ", job.start.stepsDone);
  const auto &[model, adapter] = job.weights;
  return (model.empty()
              ? concat("random weights (seed ", job.options.run.seed, ")")
              : model.string()) +
         (adapter.empty() ? "" : " and " + adapter.string());
}

void announce(const Program &program, const Job &job) {
  int ranks = numRanks(program.mesh);
  std::cout << "training " << program.model << " on " << ranks
            << (program.target == Target::Cpu ? " CPU rank" : " GPU")
            << (ranks == 1 ? "" : "s") << " from " << describeStart(job)
            << std::endl;
}

void announceProfile(const Job &job) {
  auto [first, last] = job.profiled;
  if (job.profiled.size() == 0)
    std::cout
        << "profiled nothing, as those steps were done before this run resumed";
  else
    std::cout << "wrote the trace of "
              << (first == last ? concat("step ", first)
                                : concat("steps ", first, " to ", last))
              << " to " << (job.options.saving.out / kProfileFile).string()
              << ", which Perfetto opens";
  std::cout << std::endl;
}

bool wantsCheckpoint(const Job &job, int64_t stepsDone) {
  int64_t every = job.options.saving.every;
  return every > 0 && (stepsDone % every == 0 || stepsDone == job.totalSteps);
}

} // namespace

void fit(const Rank &rank, Job &job, int terminalColumns) {
  const std::filesystem::path &out = job.options.saving.out;
  std::optional<StepLog> log;
  if (rank.isLeader()) {
    log.emplace(out / "log.jsonl", job.start.stepsDone);
    announce(rank.program, job);
  }
  RunFile runFile(rank, job);
  loadState(rank, job.start, job.options.run.seed);
  std::vector<SavedTensor> weights = weightsToSave(rank.program, job.start);
  // Unmapping lets the disk take back a checkpoint once it is replaced.
  job.start.parameters.clear();
  job.start.carried.clear();

  LossScaling scaling = job.start.scaling;
  Stepper stepper(rank, job);
  Progress progress(stdout, terminalColumns, job.totalSteps);
  std::optional<Profiler> profiler;
  if (job.profiled.size() > 0)
    profiler.emplace(rank, job.profiled, out);
  // Otherwise the first step's time would include the slowest rank's loading.
  rank.communicator.barrier();
  for (int64_t step = job.start.stepsDone; step < job.totalSteps; ++step) {
    bool isProfiled = profiler && job.profiled.contains(step + 1);
    StepRecord record =
        stepper.run(step, scaling, isProfiled && profiler->begin());
    if (isProfiled)
      runFile.noteProfile(profiler->end(record.step));
    if (step == job.start.stepsDone || record.step == job.totalSteps)
      runFile.noteMemory();
    checkFinite(record, runFile);
    scaling.update(record.isSkipped(), job.options.optimizer.growthInterval);
    record.scaling.goodSteps = scaling.goodSteps;
    record.scaling.skippedSteps = scaling.skippedSteps;
    if (log) {
      log->append(record);
      progress.show(record);
    }
    if (wantsCheckpoint(job, record.step))
      saveCheckpoint(rank, weights, record.step, scaling, job.identity,
                     out / kCheckpointFile);
  }
  if (rank.isLeader() && scaling.skippedSteps > 0)
    std::cout << scaling.skippedSteps << " of " << job.totalSteps
              << " steps were skipped, as their gradients overflowed"
              << std::endl;
  if (rank.isLeader() &&
      (job.options.run.profile || job.options.run.profileSteps))
    announceProfile(job);
  if (!job.options.saving.savesModel)
    return rank.communicator.barrier();
  saveOutput(rank, job, std::move(weights));
}

} // namespace oslo::runtime
