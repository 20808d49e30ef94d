//===- SaveOptions.h - What a run writes ------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIONS_SAVEOPTIONS_H
#define OSLO_RUNTIME_OPTIONS_SAVEOPTIONS_H

#include "runtime/options/Flag.h"

namespace oslo::runtime {

struct SaveOptions {
  std::filesystem::path out = "run";
  bool overwrite = false, resume = false;
  /// Between checkpoints. At most one of them is not 0.
  int64_t everySteps = 0;
  double everySeconds = 0;
  /// All checkpoints are kept if absent.
  std::optional<int64_t> keepLast;
  /// The most that a rank's snapshot may take. By default it depends on what is
  /// free.
  std::optional<uint64_t> snapshotBytes;
  /// That of the weights if empty.
  std::filesystem::path tokenizer;
  bool savesModel = true;

  FlagGroup flags();
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIONS_SAVEOPTIONS_H
