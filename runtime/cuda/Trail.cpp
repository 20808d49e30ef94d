//===- Trail.cpp - Which operation the GPU is in --------------------------===//

#include "runtime/cuda/Trail.h"

#include "runtime/support/Pulse.h"

namespace oslo::runtime::cuda {

std::optional<Operation> Trail::findRunning() {
  if (recorded - retired > entries.size())
    retired = recorded - entries.size();
  for (uint64_t index = retired; index < recorded; ++index) {
    const Entry &entry = entries[index % entries.size()];
    if (!isReached(entry.ended.get())) {
      if (isReached(entry.begun.get()))
        return entry.operation;
    } else if (index == retired) {
      ++retired;
      noteProgress();
    }
  }
  return std::nullopt;
}

} // namespace oslo::runtime::cuda
