//===- RunOptions.cpp - How long a run is, and what it shows --------------===//

#include "runtime/options/RunOptions.h"

#include "runtime/support/Text.h"

namespace oslo::runtime {

static StepRange parseSteps(FlagValue value) {
  constexpr int64_t kMostSteps = 20;
  size_t dash = value.text.find('-');
  auto first = parseNumber<int64_t>(value.text.substr(0, dash));
  auto last = dash == std::string_view::npos
                  ? first
                  : parseNumber<int64_t>(value.text.substr(dash + 1));
  if (!first || !last || *first < 1 || *last < *first ||
      *last - *first >= kMostSteps)
    value.reject(concat("a step, or a range such as 10-12 of at most ",
                        kMostSteps, " steps"));
  return {*first, *last};
}

FlagGroup RunOptions::flags() {
  std::vector<Flag> flags{
      {"--steps", "N", "steps in the whole run (default: one epoch)",
       [this](FlagValue v) { steps = v.integer(1); }},
      {"--seed", "N", "for shuffling, dropout and new weights (default: 0)",
       [this](FlagValue v) { seed = v.integer(0); }},
      {"--profile", "", "trace three steps after warm-up, into profile.json",
       [this](FlagValue) { profile = true; }},
      {"--profile-steps", "A-B", "trace those steps instead",
       [this](FlagValue v) { profileSteps = parseSteps(v); }},
  };
  return {"The run", std::move(flags)};
}

} // namespace oslo::runtime
