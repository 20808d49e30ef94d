//===- State.cpp - The weights and moments a run starts from --------------===//

#include "runtime/train/State.h"

#include "runtime/data/Safetensors.h"
#include "runtime/support/File.h"
#include "runtime/support/Text.h"
#include "runtime/train/Initializer.h"
#include "runtime/train/Narrow.h"
#include "runtime/train/Shard.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace oslo::runtime {
namespace {

using program::DType;

/// Writes consecutive elements of a whole tensor, from a global index on.
using ElementReader = std::function<void(int64_t, std::span<float>)>;

struct Destination {
  std::byte *buffer;
  DType type;
};

class ShardLoader {
public:
  explicit ShardLoader(Device &device) : device(device) {}

  void load(const StoredPart &part, const StoredTensor &tensor,
            std::span<const Destination> destinations) {
    auto read = [&](int64_t first, std::span<float> run) {
      tensor.read(first, run);
    };
    load(part, read, destinations, tensor.file.get());
  }

  void load(const StoredPart &part, const ElementReader &read,
            std::span<const Destination> destinations,
            const MappedFile *file = nullptr) {
    for (int64_t begin = part.begin; begin < part.end;
         begin += kStagingElements) {
      int64_t end = std::min(part.end, begin + kStagingElements);
      values.assign(end - begin, 0);
      part.shard.forEachRun(begin, end, [&](Shard::Run run) {
        read(run.global,
             std::span(values).subspan(run.local - begin, run.length));
      });
      for (const Destination &destination : destinations)
        upload(destination, part.position(begin));
      if (file)
        file->dropPages();
    }
  }

private:
  void upload(const Destination &destination, int64_t first) {
    uint64_t width = program::byteWidth(destination.type);
    converted.resize(values.size() * width);
    storeFloats(values, destination.type, converted.data());
    device.upload(destination.buffer + first * width, converted.data(),
                  converted.size());
  }

  Device &device;
  std::vector<float> values;
  std::vector<std::byte> converted;
};

ElementReader readTable(std::string_view bytes) {
  return [bytes](int64_t first, std::span<float> run) {
    std::memcpy(run.data(), bytes.data() + first * sizeof(float),
                run.size_bytes());
  };
}

bool haveEqualValues(const StoredTensor &left, const StoredTensor &right) {
  std::vector<float> leftValues, rightValues;
  int64_t size = program::numElements(left.shape);
  for (int64_t first = 0; first < size && leftValues == rightValues;
       first += kStagingElements) {
    leftValues.resize(std::min(kStagingElements, size - first));
    rightValues.resize(leftValues.size());
    left.read(first, leftValues);
    right.read(first, rightValues);
    left.file->dropPages();
    right.file->dropPages();
  }
  return leftValues == rightValues;
}

} // namespace

bool trainsAdapter(const program::Program &program) {
  return program.files.contains(kAdapterConfigFile);
}

StartingState stateFromSeed(const program::Program &program) {
  StartingState state;
  for (const program::Parameter &parameter : program.parameters) {
    if (std::isnan(parameter.mean))
      fail("'", parameter.name,
           "' is a table that cannot be drawn from the "
           "seed; give --weights that hold it, or export the model with its "
           "values");
    ParameterSource &source = state.parameters.emplace_back();
    if (isInFiles(parameter))
      source.names = {parameter.name};
  }
  return state;
}

const StoredTensor &findTensor(const TensorMap &tensors,
                               const std::string &name,
                               const program::Parameter &parameter,
                               const std::filesystem::path &path) {
  auto found = tensors.find(name);
  if (found == tensors.end())
    fail(path, " has no tensor '", name,
         "'; give the weights of the model that this program was built for");
  const StoredTensor &tensor = found->second;
  if (tensor.isComplex != parameter.isComplex &&
      (tensor.isComplex || tensor.shape != parameter.storedShape))
    fail("tensor '", name, "' in ", path, " is ",
         tensor.isComplex ? "complex" : "real", ", but the model's is not");
  if (tensor.shape != parameter.storedShape)
    fail("tensor '", name, "' in ", path, " has shape ",
         formatShape(tensor.shape), ", but the model needs ",
         formatShape(parameter.storedShape));
  if (!isFloat(tensor.type) && !(parameter.isInteger && isInteger(tensor.type)))
    fail("tensor '", name, "' in ", path,
         " is not f16, bf16, f32 or f64; quantised weights cannot be trained");
  return tensor;
}

/// Starts the last parameter of `state` from a tensor that it replaces.
static void takeOrigin(const program::Parameter &parameter,
                       const TensorMap &tensors,
                       const std::filesystem::path &path,
                       StartingState &state) {
  const std::vector<std::string> &origins = *parameter.origins;
  if (origins.empty())
    return;
  auto found = std::ranges::find_if(
      origins, [&](const std::string &name) { return tensors.contains(name); });
  const std::string &name = found == origins.end() ? origins.front() : *found;
  state.parameters.back().weights = findTensor(tensors, name, parameter, path);
  for (const std::string &origin : origins)
    state.carried.erase(origin);
}

StartingState stateFromWeights(const program::Program &program,
                               const TensorMap &tensors,
                               const std::filesystem::path &path) {
  StartingState state;
  state.carried = tensors;
  std::erase_if(state.carried, [](const auto &entry) {
    return entry.first.starts_with(kOptimizerPrefix) ||
           entry.second.type == StoredType::Other;
  });
  for (const program::Parameter &parameter : program.parameters) {
    ParameterSource &source = state.parameters.emplace_back();
    if (!isInFiles(parameter))
      continue;
    for (const std::string &alias : parameter.aliases)
      if (tensors.contains(alias) && alias != parameter.name)
        source.names.push_back(alias);
    if (source.names.empty() || tensors.contains(parameter.name))
      source.names.push_back(parameter.name);
    if (trainsAdapter(program) &&
        parameter.role == program::ParameterRole::Trained &&
        !tensors.contains(source.names.front()))
      continue;
    if (parameter.origins && !tensors.contains(source.names.front())) {
      takeOrigin(parameter, tensors, path, state);
      continue;
    }
    for (const std::string &name : source.names) {
      source.weights = findTensor(tensors, name, parameter, path);
      state.carried.erase(name);
    }
  }
  return state;
}

void checkTiedWeights(const StartingState &state, const TensorMap &tensors,
                      const std::filesystem::path &path) {
  for (const ParameterSource &source : state.parameters)
    for (size_t i = 1; i < source.names.size(); ++i)
      if (!haveEqualValues(tensors.at(source.names[0]),
                           tensors.at(source.names[i])))
        fail("the model ties '", source.names[0], "' to '", source.names[i],
             "', but they differ in ", path,
             "; build it untied, or remove one of them");
}

void loadState(const Rank &rank, const StartingState &state, uint64_t seed) {
  ShardLoader loader(rank.device);
  for (const program::ParameterSlot &slot : rank.stage().parameters) {
    const program::Parameter &parameter =
        rank.program.parameters.at(slot.parameter);
    const ParameterSource &source = state.parameters.at(slot.parameter);
    StoredPart part(rank.program, slot, rank.coordinates());

    std::vector<Destination> copies{
        {rank.address(slot.compute), parameter.computeType}};
    if (slot.compute != slot.master)
      copies.push_back({rank.address(slot.master), DType::F32});
    if (source.weights)
      loader.load(part, *source.weights, copies);
    else if (!parameter.values.bytes.empty())
      loader.load(part, readTable(parameter.values.bytes), copies);
    else
      loader.load(part, Initializer(parameter, seed), copies);

    for (size_t i = 0; i < source.optimizerState.size(); ++i) {
      Destination moment{rank.address(slot.optimizerState.at(i)), DType::F32};
      loader.load(part, source.optimizerState[i], {&moment, 1});
    }
  }
}

} // namespace oslo::runtime
