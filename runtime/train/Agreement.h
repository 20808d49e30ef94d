//===- Agreement.h - What all ranks settle after a step ---------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_AGREEMENT_H
#define OSLO_RUNTIME_TRAIN_AGREEMENT_H

#include "runtime/Communicator.h"

#include <array>
#include <bit>

namespace oslo::runtime {

/// Whatever could differ between ranks (a clock, a signal, a disk) is acted on
/// only after it has passed through here, so all ranks act at the same step.
/// Each word becomes its largest value on any rank; a new word needs only a
/// line here.
struct Agreement {
  uint64_t peakBytes = 0;
  /// In nanoseconds.
  uint64_t dataStall = 0, swapStall = 0, saveStall = 0;
  /// The signal that asks the run to stop, or 0.
  uint64_t signal = 0;
  uint64_t isOutOfTime = 0;
  uint64_t wantsSave = 0;
  /// For `Checkpoints::settle`.
  uint64_t saveStatus = 0;
};

/// One reduction, which every rank must join. `Words` is a struct of uint64_t.
template <typename Words> Words agree(Communicator &ranks, const Words &own) {
  auto words =
      std::bit_cast<std::array<uint64_t, sizeof(Words) / sizeof(uint64_t)>>(
          own);
  ranks.replaceByMax(words);
  return std::bit_cast<Words>(words);
}

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_AGREEMENT_H
