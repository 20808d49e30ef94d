//===- ToyModel.cpp - A hand-made program to train ------------------------===//

#include "test/unit/runtime/ToyModel.h"

#include "runtime/program/Mesh.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace oslo::runtime::toy {
namespace {

using namespace program;

enum Offset : uint64_t {
  MasterOffset = 0,
  MeanOffset = 256,
  SquareOffset = 512,
  GradOffset = 768,
  LossOffset = 1024,
  NormOffset = 1280,
  TokensOffset = 1536
};
enum KernelIndex : uint32_t { AccumulateKernel, MeasureKernel, UpdateKernel };

/// What a generated kernel would hold as constants.
Program running;

int64_t localWidth() { return running.parameters[0].sharding.localShape[1]; }
float *floats(void *buffer) { return static_cast<float *>(buffer); }
int64_t integer(const uint32_t *settings, Setting setting) {
  return settings[int(setting)];
}
float real(const uint32_t *settings, Setting setting) {
  return std::bit_cast<float>(settings[int(setting)]);
}

/// (tokens, table, gradient, loss)
void accumulate(void *const *buffers, const uint32_t *settings, int64_t,
                int64_t) {
  const Sharding &batch = running.inputs[0].sharding;
  int64_t shard = integer(settings, Setting::Data) *
                      running.mesh[indexOf(Axis::Microbatch)] +
                  integer(settings, Setting::Microbatch);
  int64_t firstRow = shard * batch.localShape[0];
  int64_t samples = integer(settings, Setting::Samples);
  int64_t columns = std::min(
      localWidth(), kWidth - integer(settings, Setting::Tensor) * localWidth());
  float target = 1 + float(integer(settings, Setting::RandomKey) % 16) / 16;
  for (int64_t i = 0;
       i < std::min(batch.localShape[0], samples - firstRow) * kLength; ++i) {
    for (int64_t column = 0; column < columns; ++column) {
      int64_t element =
          static_cast<int32_t *>(buffers[0])[i] * localWidth() + column;
      float error = floats(buffers[1])[element] - target;
      floats(buffers[2])[element] += error / float(samples);
      *floats(buffers[3]) += error * error / 2 / float(samples);
    }
  }
}

/// (gradient, squared norm)
void measure(void *const *buffers, const uint32_t *, int64_t, int64_t) {
  for (int64_t i = 0; i < kVocabulary * localWidth(); ++i)
    *floats(buffers[1]) += floats(buffers[0])[i] * floats(buffers[0])[i];
}

/// (table, mean, square, gradient), one task for each row of the table
void update(void *const *buffers, const uint32_t *settings, int64_t begin,
            int64_t end) {
  using enum Setting;
  for (int64_t i = begin * localWidth(); i < end * localWidth(); ++i) {
    float &mean = floats(buffers[1])[i], &square = floats(buffers[2])[i],
          grad = floats(buffers[3])[i];
    mean = std::lerp(grad, mean, real(settings, Beta1));
    square = std::lerp(grad * grad, square, real(settings, Beta2));
    floats(buffers[0])[i] -=
        real(settings, LearningRate) * mean / real(settings, BiasCorrection1) /
        (std::sqrt(square / real(settings, BiasCorrection2)) +
         real(settings, Epsilon));
  }
}

Ref frame(uint64_t offset) { return {Ref::Base::Frame, 0, offset}; }
Ref argument(uint32_t index) { return {Ref::Base::Argument, index, 0}; }

Collective sum(uint32_t group, uint64_t offset, int64_t count) {
  return {CollectiveKind::AllReduce,
          Reduction::Sum,
          group,
          DType::F32,
          1,
          count,
          frame(offset),
          frame(offset)};
}

Stage makeStage(int32_t microbatches, int64_t elements) {
  Stage stage{TokensOffset + microbatches * kAlignment,
              0,
              {{0,
                frame(MasterOffset),
                frame(MasterOffset),
                {frame(MeanOffset), frame(SquareOffset)}}},
              {{0, TokensOffset, kAlignment}},
              LossOffset,
              NormOffset,
              {"step", {}}};
  std::vector<Instruction> &body = stage.step.body;
  body.emplace_back(Fill{frame(GradOffset), TokensOffset - GradOffset});
  for (int32_t i = 0; i < microbatches; ++i)
    body.emplace_back(
        Call{0,
             {frame(TokensOffset + i * kAlignment), frame(MasterOffset),
              frame(GradOffset), frame(LossOffset)},
             0,
             i,
             std::nullopt});
  body.insert(body.end(),
              {sum(0, GradOffset, elements), sum(1, LossOffset, 1),
               Launch{MeasureKernel, {frame(GradOffset), frame(NormOffset)}},
               sum(2, NormOffset, 1),
               Launch{UpdateKernel,
                      {frame(MasterOffset), frame(MeanOffset),
                       frame(SquareOffset), frame(GradOffset)}}});
  return stage;
}

} // namespace

Program makeProgram(const Mesh &mesh) {
  int64_t stages = mesh[indexOf(Axis::Pipeline)];
  int64_t replicas = mesh[indexOf(Axis::Data)];
  int64_t microbatches = mesh[indexOf(Axis::Microbatch)];
  int64_t slices = mesh[indexOf(Axis::Tensor)];
  int64_t columns = (kWidth + slices - 1) / slices;
  int64_t rows =
      (kBatch + replicas * microbatches - 1) / (replicas * microbatches);
  AxisSet data = bitOf(Axis::Data), tensor = bitOf(Axis::Tensor);
  Program program;
  program.model = "toy";
  program.mesh = mesh;
  program.groups = {{data, {}}, {data | tensor, {}}, {tensor, {}}};
  program.parameters = {
      {"table",
       {"head"},
       {kVocabulary, kWidth},
       {{kVocabulary, kWidth}, {kVocabulary, columns}, {0, tensor}},
       DType::F32,
       0,
       0.5F}};
  program.inputs = {{"input_ids",
                     {{kBatch, kLength},
                      {rows, kLength},
                      {data | bitOf(Axis::Microbatch), 0}},
                     DType::I32,
                     kVocabulary,
                     std::nullopt}};
  program.code.kernels = {{.name = "accumulate"},
                          {.name = "measure"},
                          {.name = "update", .tasks = kVocabulary}};
  program.routines = {
      {"forward",
       {Launch{AccumulateKernel,
               {argument(0), argument(1), argument(2), argument(3)}}}}};
  program.stages.assign(stages, makeStage(microbatches, kVocabulary * columns));
  program.stateNames = {"exp_avg", "exp_avg_sq"};
  program.files = {{"config.json", "{}"}};
  return program;
}

std::unique_ptr<Device> ToyBackend::makeDevice(const Program &program,
                                               const Placement &placement) {
  running = program;
  std::vector<uint8_t> &image = running.code.cpuImage;
  auto kernel = running.code.kernels.begin();
  for (CpuKernelFn function : {accumulate, measure, update}) {
    (kernel++)->entryOffset = image.size();
    auto address = std::bit_cast<std::array<uint8_t, 8>>(function);
    image.insert(image.end(), {0x48, 0xB8}); // movabs rax, address
    image.insert(image.end(), address.begin(), address.end());
    image.insert(image.end(), {0xFF, 0xE0}); // jmp rax
  }
  return cpu.makeDevice(running, placement);
}

} // namespace oslo::runtime::toy
