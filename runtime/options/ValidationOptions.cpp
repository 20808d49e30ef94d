//===- ValidationOptions.cpp - Evaluating during a run --------------------===//

#include "runtime/options/ValidationOptions.h"

namespace oslo::runtime {

FlagGroup ValidationOptions::flags() {
  std::vector<Flag> flags{
      {"--val-data", "FILE", "rows to evaluate on, given as for --data",
       [this](FlagValue v) { data = v.path(); }},
      {"--eval-every", "N",
       "evaluate every N steps (default: after each epoch),\n"
       "and after the last",
       [this](FlagValue v) { every = v.integer(1); }},
      {"--eval-batches", "N", "evaluate on the first N batches (default: all)",
       [this](FlagValue v) { batches = v.integer(1); }},
  };
  return {
      "Validation", std::move(flags), [this] {
        if (!isOn() && batches)
          throw UsageError(
              "--eval-batches needs data to evaluate on; add --val-data FILE");
      }};
}

} // namespace oslo::runtime
