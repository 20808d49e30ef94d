//===- RateOptions.cpp - The learning rate over a run ---------------------===//

#include "runtime/options/RateOptions.h"

#include "runtime/support/Text.h"

namespace oslo::runtime {

static void check(const RateOptions &options) {
  if (options.least > options.peak)
    throw UsageError(concat("--min-lr is ", options.least,
                            ", above the --lr of ", options.peak));
  if (options.least > 0 && options.schedule == RateSchedule::Constant)
    throw UsageError(
        "--min-lr needs an --lr-schedule that lowers the rate, such as cosine");
  if (!options.wsdFlag.empty() && options.schedule != RateSchedule::Wsd)
    throw UsageError(concat(options.wsdFlag, " needs --lr-schedule wsd"));
  if (!options.plateauFlag.empty() && options.schedule != RateSchedule::Plateau)
    throw UsageError(
        concat(options.plateauFlag, " needs --lr-schedule plateau"));
}

FlagGroup RateOptions::flags() {
  auto forWsd = [this](FlagValue v) {
    wsdFlag = v.flag;
    return v;
  };
  auto forPlateau = [this](FlagValue v) {
    plateauFlag = v.flag;
    return v;
  };
  std::vector<Flag> flags{
      {"--lr", "X", "peak learning rate (default: 1e-4)",
       [this](FlagValue v) { peak = v.real(); }},
      {"--lr-schedule", "KIND",
       "constant, linear, cosine, wsd (warmup-stable-decay)\nor plateau "
       "(default: constant)",
       [this](FlagValue v) {
         schedule = RateSchedule(
             v.choice({"constant", "linear", "cosine", "wsd", "plateau"}));
       }},
      {"--warmup", "N", "steps over which the rate rises (default: 0)",
       [this](FlagValue v) { warmupSteps = v.integer(0); }},
      {"--min-lr", "X", "the rate that a schedule falls to (default: 0)",
       [this](FlagValue v) { least = v.real(); }},
      {"--decay-steps", "N",
       "wsd: steps of the decay (default: the last tenth)",
       [=, this](FlagValue v) { decaySteps = forWsd(v).integer(0); }},
      {"--decay-shape", "KIND",
       "wsd: linear, cosine or 1-sqrt (default: cosine)",
       [=, this](FlagValue v) {
         decayShape =
             DecayShape(forWsd(v).choice({"linear", "cosine", "1-sqrt"}));
       }},
      {"--plateau-factor", "X",
       "plateau: what multiplies the rate (default: 0.1)",
       [=, this](FlagValue v) {
         plateau.factor = forPlateau(v).fraction();
         if (plateau.factor == 1)
           v.reject("a number below 1");
       }},
      {"--plateau-patience", "N",
       "plateau: checks that may fail to improve (default: 10)",
       [=, this](FlagValue v) { plateau.patience = forPlateau(v).integer(0); }},
      {"--plateau-threshold", "X",
       "plateau: the least relative gain (default: 1e-4)",
       [=, this](FlagValue v) {
         plateau.threshold = forPlateau(v).fraction();
       }},
      {"--plateau-cooldown", "N",
       "plateau: checks to sit out after a cut (default: 0)",
       [=, this](FlagValue v) { plateau.cooldown = forPlateau(v).integer(0); }},
  };
  return {"Learning rate", std::move(flags), [this] { check(*this); }};
}

} // namespace oslo::runtime
