//===- StateRules.cpp - Where a parameter's state lives -------------------===//

#include "passes/schedule/StateRules.h"

using namespace oslo;

static constexpr int64_t kF32 = sizeof(float);

StateBytes StateRules::getBytes(int64_t elements) const {
  int64_t stored = llvm::divideCeilSigned(elements, getNumShares());
  StateBytes bytes;
  (hasWeightsOnHost() ? bytes.host : bytes.device) += width * stored;
  (hasSumsOnHost() ? bytes.host : bytes.device) +=
      hasSums() ? kF32 * stored : 0;
  (hasMomentsOnHost() ? bytes.host : bytes.device) +=
      kF32 * stored * (getNumMoments() + hasMasterCopy());
  if (getWeightCopy() == WorkingCopy::PerStep)
    bytes.device += width * elements;
  // A bound: with many buckets, the sums lie almost wholly inside this copy.
  if (getGradCopy() == WorkingCopy::PerStep)
    bytes.device += kF32 * elements;
  return bytes;
}

// Each hop of a working copy, from the host or a replica, runs beside one call.
int64_t StateRules::getWorkingBytes(int64_t elements) const {
  int64_t share =
      isSpread() ? llvm::divideCeilSigned(elements, getNumShares()) : 0;
  int64_t bytes = 0;
  if (getWeightCopy() == WorkingCopy::PerCall)
    bytes += width * (2 * elements + (hasWeightsOnHost() ? 2 * share : 0));
  if (getGradCopy() != WorkingCopy::PerCall)
    return bytes;
  if (!isSpread())
    return bytes + kF32 * 3 * elements;
  return bytes + kF32 * (2 * elements + (hasSumsOnHost() ? 3 : 1) * share);
}

int64_t StateRules::getSliceElements(int64_t elements) const {
  // Small enough to need less than a call does, and at most what already keeps
  // a link busy.
  constexpr int64_t kSlicesPerCall = 8, kMost = int64_t{1} << 23;
  int64_t wanted =
      llvm::divideCeilSigned(elements, getNumShares() * kSlicesPerCall);
  return int64_t(llvm::alignTo(std::min(wanted, kMost), kAlignedElements));
}

// One slice arrives and one leaves while a third is updated.
int64_t StateRules::getUpdateBytes(int64_t elements) const {
  if (!hasSums())
    return 0;
  return 3 * getBytes(getSliceElements(elements) * getNumShares()).host;
}
