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
      {"--epochs", "N", "passes over the data, in place of --steps",
       [this](FlagValue v) { epochs = v.integer(1); }},
      {"--time-limit", "TIME", "save and stop after this long, such as 3.5h",
       [this](FlagValue v) { secondsAllowed = v.seconds(); }},
      {"--seed", "N", "for shuffling, dropout and new weights (default: 0)",
       [this](FlagValue v) { seed = v.integer(0); }},
      {"--profile", "", "trace three steps after warm-up, into profile.json",
       [this](FlagValue) { profile = true; }},
      {"--profile-steps", "A-B", "trace those steps instead",
       [this](FlagValue v) { profileSteps = parseSteps(v); }},
      {"--log-every", "N",
       "print every Nth step (default: a bar, or a few lines)",
       [this](FlagValue v) { lineEvery = v.integer(1); }},
      {"--tensorboard", "", "write event files too, in the folder tensorboard",
       [this](FlagValue) { writesEvents = true; }},
      {"--callbacks", "SOCKET", "",
       [this](FlagValue v) { callbacks = v.path(); }},
  };
  return {
      "The run", std::move(flags), [this] {
        if (steps && epochs)
          throw UsageError(
              "--steps and --epochs both set the length of the run; drop one");
      }};
}

} // namespace oslo::runtime
