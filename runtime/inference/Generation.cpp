//===- Generation.cpp - Greedy tokens of a causal language model ----------===//
//
// Each token takes one forward pass over the whole window, with no cache of
// keys. What lies after a sample's last token cannot change its prediction.
//
//===----------------------------------------------------------------------===//

#include "runtime/data/DataFile.h"
#include "runtime/execute/Shard.h"
#include "runtime/inference/Rollout.h"

#include <algorithm>
#include <cstring>

namespace oslo::runtime {
namespace {

using namespace program;

constexpr const char *kMask = "attention_mask", *kPositions = "position_ids";

class Generation : public Prediction {
public:
  Generation(const Program &program, const PredictOptions &options,
             uint32_t tokens);

  std::span<const Input> inputs() const override { return stored; }
  std::vector<PredictionFile::Column> start(const Rank &given,
                                            const Dataset &dataset) override;
  Batch predictBatch(PredictionFile &file, int64_t row) override;

private:
  Batch readPrompts(int64_t row);
  int32_t valueAt(const Input &input, int64_t index) const;
  void upload(const InputSlot &slot, int64_t microbatch);
  void chooseTokens(int64_t samples, int64_t row);

  const Output &output;
  uint32_t outputIndex;
  int64_t steps, batchSize, window, promptLength;
  uint64_t seed;
  /// The tokens, and their mask if the data has one.
  std::vector<Input> stored;

  const Rank *rank = nullptr;
  std::optional<Predictor> predictor;
  /// The batch as it is stored, and what the model sees of each sample.
  std::vector<std::vector<int32_t>> columns, contexts;
  /// For each sample, 1 more than its next token.
  std::vector<uint64_t> chosen;
  std::vector<std::byte> staging;
};

} // namespace

Generation::Generation(const Program &program, const PredictOptions &options,
                       uint32_t tokens)
    : output(program.outputs[tokens]), outputIndex(tokens),
      steps(options.rollout.value_or(1)), batchSize(output.storedShape[0]),
      window(output.storedShape[1]),
      promptLength(options.promptLength.value_or(INT64_MAX)),
      seed(options.seed) {
  const std::vector<Input> &wanted = program.predict.inputs;
  if (!options.outputs.empty() &&
      options.outputs != std::vector<std::string>{output.name})
    throw UsageError(concat("generating gives only '", output.name,
                            "'; drop --outputs, or --rollout"));
  for (const Input &input : wanted)
    if ((input.name != output.feeds && input.name != kMask &&
         input.name != kPositions) ||
        input.sharding.shape != output.storedShape ||
        (input.type != DType::I32 && input.type != DType::Bool))
      fail("--rollout cannot tell what the input '", input.name,
           "' is for new tokens; build the model without it");

  Input prompt = wanted[findByName(wanted, output.feeds, output.name, "input")];
  TensorMap data = describeData(options.data.path);
  auto found = data.find(data.contains("") ? "" : prompt.name);
  int64_t length = found != data.end() && found->second.shape.size() == 2
                       ? found->second.shape[1]
                       : window;
  // Every rank reads all samples.
  int64_t count = program.mesh[indexOf(Axis::Microbatch)];
  prompt.sharding = {{batchSize, length},
                     {(batchSize + count - 1) / count, length},
                     {bitOf(Axis::Microbatch), 0}};
  stored.push_back(prompt);
  if (data.contains(kMask))
    stored.push_back({kMask, prompt.sharding, DType::I32, /*limit=*/2, {}});
}

std::vector<PredictionFile::Column> Generation::start(const Rank &given,
                                                      const Dataset &dataset) {
  rank = &given;
  std::vector<InputSlot> slots;
  for (uint32_t input = 0; input < stored.size(); ++input)
    slots.push_back({input});
  feed.emplace(dataset, given, slots);
  predictor.emplace(given, std::vector{outputIndex}, seed);
  columns.resize(stored.size());
  contexts.resize(batchSize);
  return {{output.name, {}, DType::I32}};
}

/// A prompt is the tokens that are not masked, on whichever side the others
/// are.
Batch Generation::readPrompts(int64_t row) {
  Batch batch = feed->next([&](size_t slot, int64_t microbatch,
                               std::span<const std::byte> rows) {
    size_t count = rows.size() / sizeof(int32_t);
    columns[slot].resize((microbatch + 1) * count);
    std::memcpy(&columns[slot][microbatch * count], rows.data(), rows.size());
  });
  int64_t length = stored[0].sharding.shape[1];
  for (int64_t sample = 0; sample < batchSize; ++sample) {
    std::vector<int32_t> &context = contexts[sample];
    context.clear();
    for (int64_t at = sample * length; at < (sample + 1) * length; ++at)
      if (std::ssize(context) < promptLength &&
          (columns.size() == 1 || columns[1][at]))
        context.push_back(columns[0][at]);
    if (context.empty())
      fail("row ", row + sample, " has no prompt, as its ", kMask,
           " is all 0; give it a token to start from");
  }
  return batch;
}

/// By its row-major index.
int32_t Generation::valueAt(const Input &input, int64_t index) const {
  const std::vector<int32_t> &context = contexts[index / window];
  int64_t position = index % window;
  bool isFilled = position < std::ssize(context);
  if (input.name == output.feeds)
    return isFilled ? context[position] : 0;
  return input.name == kMask ? isFilled : static_cast<int32_t>(position);
}

void Generation::upload(const InputSlot &slot, int64_t microbatch) {
  const Input &input = rank->program.predict.inputs[slot.input];
  Coordinates at = rank->coordinates();
  at[indexOf(Axis::Microbatch)] = microbatch;
  Shard shard(rank->program.mesh, input.sharding, at);
  uint64_t width = byteWidth(input.type);
  staging.assign(shard.size() * width, std::byte{0});
  shard.forEachRun(0, shard.size(), [&](Shard::Run run) {
    for (int64_t i = 0; i < run.length; ++i) {
      int32_t value = valueAt(input, run.global + i);
      std::memcpy(&staging[(run.local + i) * width], &value, width);
    }
  });
  rank->device.upload(rank->device.arena() + slot.offset +
                          microbatch * slot.stride,
                      staging.data(), staging.size());
}

void Generation::chooseTokens(int64_t samples, int64_t row) {
  chosen.assign(samples, 0);
  predictor->run(samples, [&](size_t, int64_t first,
                              std::span<const std::byte> elements) {
    auto end = first + static_cast<int64_t>(elements.size() / sizeof(int32_t));
    for (int64_t sample = first / window; sample * window < end; ++sample) {
      int64_t last = sample * window + std::ssize(contexts[sample]) - 1;
      int32_t token = -1;
      if (first <= last && last < end)
        std::memcpy(&token, &elements[(last - first) * sizeof(token)],
                    sizeof(token));
      chosen[sample] = std::max<uint64_t>(chosen[sample], token + 1);
    }
  });
  rank->communicator.replaceByMax(chosen);
  if (auto none = std::ranges::find(chosen, 0); none != chosen.end())
    fail("the logits for row ", row + (none - chosen.begin()),
         " are not numbers; check the weights");
}

Batch Generation::predictBatch(PredictionFile &file, int64_t row) {
  Batch batch = readPrompts(row);
  for (int64_t step = 0; step < steps; ++step) {
    for (std::vector<int32_t> &context : contexts)
      if (std::ssize(context) > window)
        context.erase(context.begin(), context.end() - window);
    for (const InputSlot &slot : rank->stage().predict.inputs)
      for (int64_t i = 0; i < rank->program.mesh[indexOf(Axis::Microbatch)];
           ++i)
        upload(slot, i);
    chooseTokens(batch.samples, row);
    for (int64_t sample = 0; sample < batch.samples; ++sample) {
      int32_t &token = contexts[sample].emplace_back(chosen[sample] - 1);
      if (rank->isLeader())
        file.write({0, row + sample, step, 0},
                   std::as_bytes(std::span(&token, 1)));
    }
  }
  return batch;
}

std::unique_ptr<Prediction> makeGeneration(const Program &program,
                                           const PredictOptions &options,
                                           uint32_t tokens) {
  return std::make_unique<Generation>(program, options, tokens);
}

} // namespace oslo::runtime
