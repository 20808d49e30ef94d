//===- ValidationOptions.h - Evaluating during a run ------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIONS_VALIDATIONOPTIONS_H
#define OSLO_RUNTIME_OPTIONS_VALIDATIONOPTIONS_H

#include "runtime/options/Flag.h"

namespace oslo::runtime {

struct ValidationOptions {
  /// As `DataOptions::path`. Empty for no validation.
  std::filesystem::path data;
  /// In steps; after each epoch if absent.
  std::optional<int64_t> every;
  std::optional<int64_t> batches;

  bool isOn() const { return !data.empty(); }
  /// Whether its interval ends with `step`, which counts from 1.
  bool isDue(int64_t step, bool endsEpoch) const {
    return every ? step % *every == 0 : endsEpoch;
  }

  FlagGroup flags();
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIONS_VALIDATIONOPTIONS_H
