//===- DataOptions.h - What a run reads -------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIONS_DATAOPTIONS_H
#define OSLO_RUNTIME_OPTIONS_DATAOPTIONS_H

#include "runtime/options/Flag.h"

namespace oslo::runtime {

struct DataOptions {
  std::filesystem::path path;
  bool shuffle = true;

  FlagGroup flags();
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIONS_DATAOPTIONS_H
