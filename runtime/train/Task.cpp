//===- Task.cpp - A command that takes all ranks --------------------------===//

#include "runtime/train/Task.h"

#include "runtime/state/State.h"
#include "runtime/support/Hash.h"
#include "runtime/support/Text.h"

namespace oslo::runtime {

Facts addStart(Facts facts, const StartingState &start) {
  constexpr int64_t kSampled = 16;
  if (start.stepsDone > 0) {
    facts["the checkpoint of step"] = concat(start.stepsDone);
    return facts;
  }
  std::string sample;
  for (const ParameterSource &source : start.parameters) {
    if (!source.weights)
      continue;
    int64_t count = std::min(kSampled, source.weights->size());
    std::string bytes(count * source.weights->elementBytes(), '\0');
    source.weights->copy((source.weights->size() - count) / 2, count,
                         bytes.data());
    sample += bytes;
  }
  facts["the weights"] = concat(std::hex, hashBytes(sample));
  return facts;
}

} // namespace oslo::runtime
