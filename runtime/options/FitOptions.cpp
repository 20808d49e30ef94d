//===- FitOptions.cpp - The flags of the fit command ----------------------===//

#include "runtime/options/FitOptions.h"

namespace oslo::runtime {

std::vector<FlagGroup> FitOptions::flags() {
  return {
      data.flags(),      validation.flags(), weights.flags(),
      run.flags(),       rate.flags(),       monitor.flags(),
      optimizer.flags(), saving.flags(),     launch.flags(),
  };
}

FitOptions parseFitOptions(std::span<const std::string> words) {
  FitOptions options;
  options.words = parseFlags("fit", options.flags(), words);
  if (options.optimizer.validatesAverage && !options.validation.isOn())
    throw UsageError(
        "--eval-ema needs data to evaluate on; add --val-data FILE");
  if (options.validation.every && !options.validation.isOn() &&
      options.monitor.key != "loss")
    throw UsageError("--eval-every needs data to evaluate on; add --val-data "
                     "FILE, or --monitor loss");
  return options;
}

} // namespace oslo::runtime
