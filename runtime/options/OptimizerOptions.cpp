//===- OptimizerOptions.cpp - The numbers of the update -------------------===//

#include "runtime/options/OptimizerOptions.h"

namespace oslo::runtime {

FlagGroup OptimizerOptions::flags() {
  std::vector<Flag> flags{
      {"--weight-decay", "X", "(default: 0.01 for AdamW, 0 for SGD)",
       [this](FlagValue v) { weightDecay = v.real(); }},
      {"--clip", "X", "largest gradient norm; 0 is off (default: 1)",
       [this](FlagValue v) { clipNorm = v.real(); }},
      {"--loss-scale", "X", "f16: the first step's scale (default: 65536)",
       [this](FlagValue v) {
         lossScale = static_cast<float>(v.real(1));
         scalingFlag = v.flag;
       }},
      {"--growth-interval", "N",
       "f16: good steps until it doubles (default: 2000)",
       [this](FlagValue v) {
         growthInterval = v.integer(1);
         scalingFlag = v.flag;
       }},
  };
  return {"Optimizer", std::move(flags)};
}

} // namespace oslo::runtime
