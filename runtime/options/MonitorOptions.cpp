//===- MonitorOptions.cpp - The metric that steers a run ------------------===//

#include "runtime/options/MonitorOptions.h"

namespace oslo::runtime {

FlagGroup MonitorOptions::flags() {
  std::vector<Flag> flags{
      {"--monitor", "KEY",
       "the metric for --keep-best, --early-stop and plateaus:\na val_ key of "
       "the log, or loss (default: val_loss)",
       [this](FlagValue v) { key = v.text; }},
      {"--monitor-mode", "KIND",
       "min or max (default: max for an accuracy, else min)",
       [this](FlagValue v) { givenMaximizes = v.choice({"min", "max"}) == 1; }},
      {"--keep-best", "", "keep a checkpoint of the best step",
       [this](FlagValue) { keepsBest = true; }},
      {"--early-stop", "N", "stop after N checks in a row with no gain",
       [this](FlagValue v) { patience = v.integer(1); }},
      {"--early-stop-delta", "X",
       "a gain must be larger than this (default: 0)",
       [this](FlagValue v) { leastGain = v.real(); }},
  };
  return {"Watching a metric", std::move(flags), [this] {
            if (leastGain > 0 && patience == 0)
              throw UsageError("--early-stop-delta needs --early-stop");
          }};
}

} // namespace oslo::runtime
