//===- State.cpp - The weights and moments a run starts from --------------===//

#include "runtime/state/State.h"

#include "runtime/execute/Narrow.h"
#include "runtime/execute/Shard.h"
#include "runtime/state/Initializer.h"

#include <algorithm>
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
