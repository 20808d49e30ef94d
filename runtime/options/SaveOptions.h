//===- SaveOptions.h - What a run writes ------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIONS_SAVEOPTIONS_H
#define OSLO_RUNTIME_OPTIONS_SAVEOPTIONS_H

#include "runtime/options/Flag.h"

namespace oslo::runtime {

struct SaveOptions {
  std::filesystem::path out = "run";
  int64_t every = 0; ///< 0: no checkpoints.
  bool resume = false;
  bool savesModel = true;

  FlagGroup flags();
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIONS_SAVEOPTIONS_H
