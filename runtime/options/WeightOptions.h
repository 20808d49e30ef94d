//===- WeightOptions.h - The weights that a command starts from -*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIONS_WEIGHTOPTIONS_H
#define OSLO_RUNTIME_OPTIONS_WEIGHTOPTIONS_H

#include "runtime/options/Flag.h"

namespace oslo::runtime {

struct WeightOptions {
  /// Of models and adapters. What they lack is drawn from the seed.
  std::vector<std::filesystem::path> paths;

  FlagGroup flags();
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIONS_WEIGHTOPTIONS_H
