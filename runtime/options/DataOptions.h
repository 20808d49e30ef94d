//===- DataOptions.h - What a run reads -------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIONS_DATAOPTIONS_H
#define OSLO_RUNTIME_OPTIONS_DATAOPTIONS_H

#include "runtime/options/Flag.h"

namespace oslo::runtime {

struct DataOptions {
  /// One source or several; see `parseDataSpec`.
  std::filesystem::path path;
  bool shuffle = true, dropLast = false;
  /// What ends a document in a token file. The model's own if absent.
  std::optional<int64_t> eosToken = {};
  /// Whether rows of bare tokens get the other inputs, as a token file does.
  bool completesTokens = false;
  /// Labels are then passed over, and each row is read once.
  bool isForPrediction = false;

  FlagGroup flags();
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIONS_DATAOPTIONS_H
