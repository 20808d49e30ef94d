//===- RateOptions.cpp - The learning rate over a run ---------------------===//

#include "runtime/options/RateOptions.h"

namespace oslo::runtime {

FlagGroup RateOptions::flags() {
  std::vector<Flag> flags{
      {"--lr", "X", "peak learning rate (default: 1e-4)",
       [this](FlagValue v) { peak = v.real(); }},
      {"--lr-schedule", "KIND",
       "constant, linear or cosine (default: constant)",
       [this](FlagValue v) {
         schedule = RateSchedule(v.choice({"constant", "linear", "cosine"}));
       }},
      {"--warmup", "N", "steps over which the rate rises (default: 0)",
       [this](FlagValue v) { warmupSteps = v.integer(0); }},
  };
  return {"Learning rate", std::move(flags)};
}

} // namespace oslo::runtime
