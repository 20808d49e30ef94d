//===- Agreement.h - What all ranks settle after a step ---------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_AGREEMENT_H
#define OSLO_RUNTIME_TRAIN_AGREEMENT_H

#include "runtime/backend/Communicator.h"
#include "runtime/control/Callback.h"

#include <array>
#include <bit>

namespace oslo::runtime {

/// What any one rank may ask of all.
struct Requests {
  uint64_t hasSignal = 0, isOutOfTime = 0, wantsSave = 0;
  Decision callback = {};
};

/// Whatever could differ between ranks (a clock, a signal, a disk) is acted on
/// only after it has passed through here, so all ranks act at the same step.
struct Agreement {
  uint64_t peakBytes = 0, swappedBytes = 0;
  /// In nanoseconds.
  uint64_t dataStall = 0, swapStall = 0, saveStall = 0;
  uint64_t saveStatus = 0;
  Requests requests = {};
};

/// One reduction, which every rank must join. `Words` is a struct of uint64_t,
/// and each becomes its largest value on any rank.
template <typename Words> Words agree(Communicator &ranks, const Words &own) {
  auto words =
      std::bit_cast<std::array<uint64_t, sizeof(Words) / sizeof(uint64_t)>>(
          own);
  ranks.replaceByMax(words);
  return std::bit_cast<Words>(words);
}

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_AGREEMENT_H
