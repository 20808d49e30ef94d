//===- MonitorOptions.h - The metric that steers a run ----------*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIONS_MONITOROPTIONS_H
#define OSLO_RUNTIME_OPTIONS_MONITOROPTIONS_H

#include "runtime/options/Flag.h"

namespace oslo::runtime {

struct MonitorOptions {
  /// A key of the log.
  std::string key = "val_loss";
  std::optional<bool> givenMaximizes;
  bool keepsBest = false;
  /// Of early stopping, which is off at 0.
  int64_t patience = 0;
  double leastGain = 0;

  bool maximizes() const {
    return givenMaximizes.value_or(key.ends_with("accuracy"));
  }
  FlagGroup flags();
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIONS_MONITOROPTIONS_H
