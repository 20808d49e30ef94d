//===- KernelReference.cpp - A generated kernel, built for the CPU --------===//
//
// Of a large kernel, only some tasks run. They write near the same places in
// each result, and what they changed there is what can be compared.
//
//===----------------------------------------------------------------------===//

#include "runtime/selftest/References.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace oslo::runtime::selftest {

using namespace program;

/// A kernel with no larger buffer runs whole.
static constexpr int64_t kWindowElements = 1 << 20;
static constexpr int64_t kWindowTasks = 16;

namespace {
struct Range {
  int64_t begin, end;
};
} // namespace

/// The start, middle and end of [0, count).
static std::vector<Range> getWindows(int64_t count, int64_t length) {
  if (count <= 3 * length)
    return {{0, count}};
  int64_t middle = (count - length) / 2;
  return {{0, length}, {middle, middle + length}, {count - length, count}};
}

static std::vector<Expected> readResult(const Operand &result, bool isWhole) {
  std::vector<Expected> samples;
  for (auto [begin, end] : getWindows(result.type.elements, kWindowElements)) {
    Expected &expected = samples.emplace_back(Expected{begin, {}});
    expected.values.resize(end - begin);
    for (int64_t i = begin; i < end; ++i)
      if (isWhole || result.hasChanged(i))
        expected.values[i - begin] = result[i];
  }
  return samples;
}

ReferenceKernels::ReferenceKernels(const Program &program)
    : program(program),
      code(program.target == Target::Cpu ? program.code
                                         : program.selfTest.cpuCode),
      image(code.cpuImage.size(), "the reference kernels") {
  if (!code.cpuFeatures.empty() && !__builtin_cpu_supports("avx2"))
    fail("the self-test's reference kernels need a processor with AVX2");
  std::ranges::copy(std::as_bytes(std::span(code.cpuImage)), image.data());
  image.makeExecutable();
}

void ReferenceKernels::check(Trial &trial, const Launch &launch,
                             const Settings &settings) const {
  const Signature &signature = program.selfTest.signatures.at(launch.kernel);
  std::vector<const Operand *> operands;
  std::vector<void *> onHost, onDevice;
  bool isWhole = true;
  for (size_t i = 0; i < launch.buffers.size(); ++i) {
    size_t first = std::ranges::find(launch.buffers, launch.buffers[i]) -
                   launch.buffers.begin();
    TensorType type = signature.buffers.at(i);
    operands.push_back(first < i && operands[first]->type == type
                           ? operands[first]
                           : &trial.add(type, Signs::Positive));
    onHost.push_back(operands[i]->data());
    onDevice.push_back(operands[i]->onDevice);
    isWhole &= type.elements <= kWindowElements;
  }
  trial.device.launch(launch.kernel, onDevice, settings);

  const Kernel &kernel = code.kernels.at(launch.kernel);
  auto run = reinterpret_cast<CpuKernelFn>(image.data() + kernel.entryOffset);
  for (auto [begin, end] :
       getWindows(kernel.tasks, isWhole ? kernel.tasks : kWindowTasks))
    run(onHost.data(), settings.data(), begin, end);
  for (size_t i = signature.arguments; i < operands.size(); ++i)
    trial.compare(concat("result ", i - signature.arguments), *operands[i],
                  readResult(*operands[i], isWhole),
                  toleranceOf(signature.precision));
}

} // namespace oslo::runtime::selftest
