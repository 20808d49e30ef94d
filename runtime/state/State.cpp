//===- State.cpp - The weights and moments a run starts from --------------===//

#include "runtime/state/State.h"

#include "runtime/execute/Narrow.h"
#include "runtime/execute/Shard.h"
#include "runtime/state/Adapter.h"
#include "runtime/state/Initializer.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace oslo::runtime {
namespace {

using program::bitOf;
using program::DType;

struct Destination {
  std::byte *buffer;
  DType type;
};

class ShardLoader {
public:
  explicit ShardLoader(Device &device) : device(device) {}

  void load(const StoredPart &part, const ElementReader &read,
            std::span<const Destination> destinations) {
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

ElementReader readTensor(const WholeTensor &tensor) {
  return std::bind_front(&WholeTensor::read, &tensor);
}

bool haveEqualValues(const WholeTensor &left, const WholeTensor &right) {
  std::vector<float> leftValues, rightValues;
  int64_t size = program::numElements(left.shape);
  for (int64_t first = 0; first < size && leftValues == rightValues;
       first += kStagingElements) {
    leftValues.resize(std::min(kStagingElements, size - first));
    rightValues.resize(leftValues.size());
    left.read(first, leftValues);
    right.read(first, rightValues);
  }
  return leftValues == rightValues;
}

} // namespace

std::vector<StateSlot> statesOf(const program::Program &program,
                                const program::ParameterSlot &slot) {
  std::vector<StateSlot> states;
  for (size_t i = 0; i < slot.optimizerState.size(); ++i)
    states.push_back({program.stateNames.at(i), slot.optimizerState[i]});
  for (size_t i = 0; i < slot.scalarState.size(); ++i)
    states.push_back({program.scalarStateNames.at(i), slot.scalarState[i],
                      /*isScalar=*/true});
  return states;
}

std::optional<size_t> findAverage(const program::Program &program) {
  auto found = std::ranges::find(program.stateNames, kAverageState);
  if (found == program.stateNames.end())
    return std::nullopt;
  return found - program.stateNames.begin();
}

const program::ParameterSlot *firstSlot(const program::Program &program,
                                        uint32_t parameter) {
  for (const program::Stage &stage : program.stages)
    for (const program::ParameterSlot &slot : stage.parameters)
      if (slot.parameter == parameter)
        return &slot;
  return nullptr;
}

program::AxisSet copyingAxes(const program::Program &program,
                             const program::ParameterSlot &slot) {
  const program::Parameter &parameter = program.parameters[slot.parameter];
  program::AxisSet others = bitOf(program::Axis::Pipeline) |
                            bitOf(program::Axis::Microbatch) | slot.spread |
                            parameter.heldAlong;
  for (program::AxisSet axes : parameter.sharding.splits)
    others |= axes;
  return ~others;
}

bool isConstant(const program::Program &program, uint32_t parameter) {
  return program.parameters[parameter].role == program::ParameterRole::Frozen ||
         !firstSlot(program, parameter);
}

bool trainsAdapter(const program::Program &program) {
  return program.files.contains(kAdapterConfigFile);
}

/// Where nothing trains, it is told by the prefix that PEFT gives its names.
bool isOfAdapter(const program::Program &program,
                 const program::Parameter &parameter) {
  return trainsAdapter(program) &&
         (program.trains ? parameter.role == program::ParameterRole::Trained
                         : parameter.name.starts_with("base_model.model."));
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

const WholeTensor &findTensor(const WholeTensors &tensors,
                              const std::string &name,
                              const program::Parameter &parameter,
                              const std::filesystem::path &path) {
  auto found = tensors.find(name);
  if (found == tensors.end())
    fail(path, " has no tensor '", name,
         "'; give the weights of the model that this program was built for");
  const WholeTensor &tensor = found->second;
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
                       const WholeTensors &tensors,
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
                               const WholeTensors &tensors,
                               const std::filesystem::path &path) {
  StartingState state;
  state.carried = tensors;
  std::erase_if(state.carried, [](const auto &entry) {
    return entry.second.type == StoredType::Other;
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
    if (isOfAdapter(program, parameter) &&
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

void checkTiedWeights(const StartingState &state, const WholeTensors &tensors,
                      const std::filesystem::path &path) {
  for (const ParameterSource &source : state.parameters)
    for (size_t i = 1; i < source.names.size(); ++i)
      if (!haveEqualValues(tensors.at(source.names[0]),
                           tensors.at(source.names[i])))
        fail("the model ties '", source.names[0], "' to '", source.names[i],
             "', but they differ in ", path,
             "; build it untied, or remove one of them");
}

StartingState stateFromFiles(const program::Program &program,
                             const WeightPaths &weights, bool checksContents) {
  StartingState state;
  if (weights.model.empty()) {
    if (!weights.adapter.empty())
      fail(weights.adapter, " is an adapter, but no model is given for it; "
                            "put --weights BASE before it");
    state = stateFromSeed(program);
  } else {
    WholeTensors tensors = openModel(weights.model);
    state = stateFromWeights(program, tensors, weights.model);
    if (checksContents)
      checkTiedWeights(state, tensors, weights.model);
  }
  if (!weights.adapter.empty())
    openAdapter(program, weights.adapter, state);
  state.given = weights;
  return state;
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
    for (const StateSlot &kept : statesOf(rank.program, slot)) {
      Destination destination{rank.address(kept.ref), DType::F32};
      auto saved = source.states.find(kept.name);
      if (saved == source.states.end()) {
        if (kept.name == kAverageState)
          copies.push_back(destination);
      } else if (kept.isScalar) {
        float value = 0;
        saved->second.read(0, {&value, 1});
        rank.device.upload(destination.buffer, &value, sizeof(value));
      } else {
        loader.load(part, readTensor(saved->second), {&destination, 1});
      }
    }
    if (source.weights)
      loader.load(part, readTensor(*source.weights), copies);
    else if (!parameter.values.bytes.empty())
      loader.load(part, readTable(parameter.values.bytes), copies);
    else
      loader.load(part, Initializer(parameter, seed), copies);
  }
}

void keepConstants(const program::Program &program, uint64_t seed,
                   StartingState &state) {
  for (uint32_t index = 0; index < program.parameters.size(); ++index) {
    const program::Parameter &parameter = program.parameters[index];
    ParameterSource &source = state.parameters[index];
    source.states.clear();
    if (source.names.empty() || !isConstant(program, index))
      source.weights.reset();
    else if (!source.weights)
      source.weights =
          computeTensor(parameter.isInteger ? StoredType::I64 : StoredType::F32,
                        parameter.storedShape, parameter.isComplex,
                        Initializer(parameter, seed));
  }
}

} // namespace oslo::runtime
