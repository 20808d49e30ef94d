//===- Rollout.cpp - Models that feed on their own output -----------------===//

#include "runtime/inference/Rollout.h"

#include "runtime/data/DataFile.h"
#include "runtime/execute/Shard.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace oslo::runtime {
namespace {

using namespace program;

struct Link {
  uint32_t output, input;
};

bool canFeed(const Output &output, const Input &input) {
  auto kind = [](DType type) {
    return type == DType::BF16 || type == DType::F16 ? DType::F32 : type;
  };
  return output.storedShape == input.sharding.shape &&
         kind(output.type) == kind(input.type);
}

/// As the model declares them, or else by name, or else by a unique shape.
std::vector<Link> guessLinks(const Program &program) {
  auto findAll = [&](auto isLinked) {
    std::vector<Link> links;
    for (uint32_t from = 0; from < program.outputs.size(); ++from)
      for (uint32_t to = 0; to < program.predict.inputs.size(); ++to)
        if (isLinked(program.outputs[from], program.predict.inputs[to]))
          links.push_back({from, to});
    return links;
  };
  std::vector<Link> links = findAll([](const Output &from, const Input &to) {
    return from.feeds == to.name;
  });
  if (links.empty())
    links = findAll([](const Output &from, const Input &to) {
      return from.name == to.name && canFeed(from, to);
    });
  if (!links.empty())
    return links;
  links = findAll([](const Output &from, const Input &to) {
    // The likeliest tokens of a masked model are no next state.
    return canFeed(from, to) && from.type != DType::I32;
  });
  if (links.empty())
    throw UsageError("--rollout needs a causal language model, or an output of "
                     "floats with the shape of an input; have the model return "
                     "its next state, or say --feed OUTPUT=INPUT");
  if (links.size() > 1)
    throw UsageError(concat(
        "--rollout cannot tell which output feeds which input; say so, as in "
        "--feed ",
        program.outputs[links[0].output].name, "=",
        program.predict.inputs[links[0].input].name));
  return links;
}

std::vector<Link> findLinks(const Program &program,
                            const PredictOptions &options) {
  const std::vector<Input> &inputs = program.predict.inputs;
  std::vector<Link> links;
  for (const auto &[output, input] : options.feeds)
    links.push_back({findByName(program.outputs, output, "--feed", "output"),
                     findByName(inputs, input, "--feed", "input")});
  if (links.empty())
    links = guessLinks(program);
  for (auto [from, to] : links) {
    const Output &output = program.outputs[from];
    if (!canFeed(output, inputs[to]))
      throw UsageError(
          concat("the output '", output.name, "' ",
                 formatShape(output.storedShape), " cannot feed the input '",
                 inputs[to].name, "' ", formatShape(inputs[to].sharding.shape),
                 ": they need one shape, and both floats or both integers"));
    if (std::ranges::count(links, to, &Link::input) > 1)
      throw UsageError(concat("two outputs feed the input '", inputs[to].name,
                              "'; give one --feed for it"));
  }
  return links;
}

/// An output may lie on other ranks, and be cut otherwise, than the input that
/// it becomes. It is in the file anyway, so it is read back from there.
class Rollout : public Prediction {
public:
  Rollout(const Program &program, const PredictOptions &options,
          std::vector<uint32_t> outputs);

  std::span<const Input> inputs() const override { return stored; }
  std::vector<PredictionFile::Column> start(const Rank &given,
                                            const Dataset &dataset) override;
  Batch predictBatch(PredictionFile &file, int64_t row) override;

private:
  struct Source {
    /// The column of the file that replaces it.
    std::optional<size_t> column;
    /// Above 0, the data holds a value for each of so many steps.
    int64_t steps = 0;
  };

  void takeSteps(uint32_t input, const TensorMap &data);
  void readBack(PredictionFile &file, PredictionFile::Place batch,
                int64_t samples, const Input &input, int64_t microbatch);

  int64_t steps;
  uint64_t seed;
  std::vector<uint32_t> wanted;
  /// For each input.
  std::vector<Input> stored;
  std::vector<Source> sources;

  const Rank *rank = nullptr;
  std::optional<Predictor> predictor;
  /// What the data gave, by slot and micro-batch.
  std::vector<std::vector<std::vector<std::byte>>> held;
  std::vector<std::byte> staging;
};

} // namespace

Rollout::Rollout(const Program &program, const PredictOptions &options,
                 std::vector<uint32_t> outputs)
    : steps(options.rollout.value_or(1)), seed(options.seed),
      wanted(std::move(outputs)), stored(program.predict.inputs),
      sources(stored.size()) {
  if (options.promptLength)
    throw UsageError("--prompt-length is for generating with a causal language "
                     "model; drop the flag");
  for (auto [output, input] : findLinks(program, options)) {
    if (std::ranges::count(wanted, output) == 0)
      wanted.push_back(output);
    sources[input].column = std::ranges::find(wanted, output) - wanted.begin();
  }
  TensorMap data = describeData(options.data.path);
  for (uint32_t input = 0; input < stored.size(); ++input)
    if (!sources[input].column)
      takeSteps(input, data);
}

/// If the data has one more dimension than the input.
void Rollout::takeSteps(uint32_t input, const TensorMap &data) {
  Sharding &sharding = stored[input].sharding;
  auto found = data.find(stored[input].name);
  if (found == data.end() ||
      found->second.shape.size() != sharding.shape.size() + 1)
    return;
  int64_t given = sources[input].steps = found->second.shape[1];
  if (given < steps)
    fail("the data holds '", found->first, "' for ", given,
         " steps, but --rollout is ", steps, "; lower it, or give more steps");
  sharding.shape.insert(sharding.shape.begin() + 1, given);
  sharding.localShape.insert(sharding.localShape.begin() + 1, given);
  sharding.splits.insert(sharding.splits.begin() + 1, 0);
}

std::vector<PredictionFile::Column> Rollout::start(const Rank &given,
                                                   const Dataset &dataset) {
  rank = &given;
  const std::vector<InputSlot> &slots = rank->stage().predict.inputs;
  feed.emplace(dataset, given, slots);
  held.resize(slots.size());
  for (auto &microbatches : held)
    microbatches.resize(rank->program.mesh[indexOf(Axis::Microbatch)]);
  return predictor.emplace(given, wanted, seed).columns();
}

/// Over the data in `staging`, whose padding stays.
void Rollout::readBack(PredictionFile &file, PredictionFile::Place batch,
                       int64_t samples, const Input &input,
                       int64_t microbatch) {
  Coordinates at = rank->coordinates();
  at[indexOf(Axis::Microbatch)] = microbatch;
  const Sharding &sharding = input.sharding;
  std::vector<int64_t> shape = sharding.shape, extents = sharding.localShape;
  std::vector<int64_t> starts = shardOffsets(rank->program.mesh, sharding, at);
  int64_t first = std::exchange(starts[0], 0);
  shape[0] = extents[0] = 1;
  Shard tile(shape, extents, starts);
  for (int64_t i = 0; i < sharding.localShape[0]; ++i)
    tile.forEachRun(0, tile.size(), [&](Shard::Run run) {
      file.read(
          {batch.column, batch.row + (first + i) % samples, batch.step,
           run.global},
          run.length, input.type,
          &staging[(i * tile.size() + run.local) * byteWidth(input.type)]);
    });
}

Batch Rollout::predictBatch(PredictionFile &file, int64_t row) {
  Batch batch = feed->next(
      [&](size_t slot, int64_t microbatch, std::span<const std::byte> rows) {
        held[slot][microbatch].assign(rows.begin(), rows.end());
      });
  auto upload = [&](size_t index, int64_t microbatch, int64_t step) {
    const InputSlot &slot = rank->stage().predict.inputs[index];
    const Input &input = rank->program.predict.inputs[slot.input];
    const Source &source = sources[slot.input];
    int64_t rows = input.sharding.localShape[0];
    staging.resize(numElements(input.sharding.localShape) *
                   byteWidth(input.type));
    size_t tileBytes = staging.size() / rows;
    for (int64_t i = 0; i < rows; ++i)
      std::memcpy(
          &staging[i * tileBytes],
          &held[index][microbatch]
               [(source.steps ? i * source.steps + step : i) * tileBytes],
          tileBytes);
    if (source.column && step > 0)
      readBack(file, {*source.column, row, step - 1, 0}, batch.samples, input,
               microbatch);
    rank->device.upload(rank->device.arena() + slot.offset +
                            microbatch * slot.stride,
                        staging.data(), staging.size());
  };
  for (int64_t step = 0; step < steps; ++step) {
    if (step > 0)
      file.share();
    for (size_t slot = 0; slot < held.size(); ++slot)
      for (int64_t i = 0; i < std::ssize(held[slot]); ++i)
        upload(slot, i, step);
    predictor->runInto(file, batch.samples, row, step);
  }
  return batch;
}

std::unique_ptr<Prediction> makeRollout(const Program &program,
                                        const PredictOptions &options,
                                        std::vector<uint32_t> wanted) {
  return std::make_unique<Rollout>(program, options, std::move(wanted));
}

} // namespace oslo::runtime
