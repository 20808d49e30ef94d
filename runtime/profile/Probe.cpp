//===- Probe.cpp - Times the parts of a program ---------------------------===//

#include "runtime/profile/Probe.h"

#include "runtime/execute/Executor.h"
#include "runtime/support/File.h"
#include "runtime/support/Hash.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <chrono>

namespace oslo::runtime {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::nanoseconds;

/// A GPU draws less power on zeros, and then runs faster than in training.
void fillArena(const Rank &rank) {
  // As bf16, and in pairs as f32, these lie in (-1, -0.125] and [0.125, 1).
  constexpr uint16_t kSignAndMantissa = 0x807F, kEighth = 0x3E00;
  std::vector<uint16_t> pattern((1 << 19) + 256);
  for (size_t i = 0; i < pattern.size(); ++i) {
    uint64_t bits = hashIndex(rank.index, i);
    pattern[i] =
        (bits & kSignAndMantissa) | (kEighth + (bits >> 16) % 3 * 0x80);
  }
  uint64_t period = pattern.size() * sizeof(uint16_t);
  uint64_t bytes = rank.stage().arenaBytes;
  for (uint64_t at = 0; at < bytes; at += period)
    rank.device.upload(rank.device.arena() + at, pattern.data(),
                       std::min(period, bytes - at));
}

/// Of the slowest rank, since `start`.
uint64_t countNanoseconds(const Rank &rank, Clock::time_point start) {
  uint32_t word = 0;
  rank.device.download(&word, rank.device.arena(), sizeof(word));
  return rank.communicator.maxOverRanks(
      nanoseconds(Clock::now() - start).count());
}

} // namespace

void checkIsProbe(const program::Program &program) {
  if (program.stages.size() != 1 || !program.parameters.empty() ||
      !program.inputs.empty())
    fail("this binary trains ", program.model,
         ", and holds no probes; run `oslo calibrate`");
}

void probe(const Rank &rank, double seconds,
           const std::filesystem::path &output) {
  const std::vector<program::Instruction> &probes = rank.stage().step.body;
  Executor executor(rank);
  fillArena(rank);
  rank.communicator.barrier();

  // The probes take turns, so that a slow spell of the machine hits all alike.
  // The first round connects and warms up.
  std::vector<std::vector<uint64_t>> samples(probes.size());
  Clock::time_point begin = Clock::now();
  for (int round = 0;
       round < 2 || 1e-9 * double(countNanoseconds(rank, begin)) < seconds;
       ++round) {
    for (size_t i = 0; i < probes.size(); ++i) {
      Clock::time_point start = Clock::now();
      executor.runAlone(probes[i]);
      uint64_t taken = countNanoseconds(rank, start);
      if (round > 0)
        samples[i].push_back(taken);
    }
  }

  std::string lines;
  for (std::vector<uint64_t> &times : samples) {
    std::ranges::sort(times);
    lines += concat(1e-9 * double(times[times.size() / 4]), "\n");
  }
  if (rank.isLeader())
    writeFileAtomically(output, lines);
}

} // namespace oslo::runtime
