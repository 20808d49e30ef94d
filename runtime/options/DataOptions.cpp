//===- DataOptions.cpp - What a run reads ---------------------------------===//

#include "runtime/options/DataOptions.h"

namespace oslo::runtime {

FlagGroup DataOptions::flags() {
  std::vector<Flag> flags{
      {"--data", "FILE", "rows, as .npy or .safetensors (required)",
       [this](FlagValue v) { path = v.path(); }},
      {"--no-shuffle", "", "take the rows in the file's order",
       [this](FlagValue) { shuffle = false; }},
  };
  return {"Data", std::move(flags), [this] {
            if (path.empty())
              throw UsageError("no training data was given; add --data FILE");
          }};
}

} // namespace oslo::runtime
