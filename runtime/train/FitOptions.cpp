//===- FitOptions.cpp - The flags of the fit command ----------------------===//

#include "runtime/train/FitOptions.h"

#include "runtime/support/Text.h"
#include "runtime/train/LossScaling.h"

#include <algorithm>
#include <array>
#include <iomanip>
#include <limits>

namespace oslo::runtime {
namespace {

/// A flag's value, as typed.
struct Value {
  std::string_view flag, text;

  [[noreturn]] void reject(std::string_view wanted) const {
    throw UsageError(concat(flag, " needs ", wanted, ", but got '", text, "'"));
  }

  int64_t integer(int64_t least) const {
    auto number = parseNumber<int64_t>(text);
    if (!number || *number < least)
      reject(concat("a whole number of ", least, " or more"));
    return *number;
  }

  double real(double least = 0) const {
    auto number = parseNumber<double>(text);
    if (!number ||
        !(*number >= least && *number <= std::numeric_limits<float>::max()))
      reject(concat("a finite number of ", least, " or more"));
    return *number;
  }

  std::filesystem::path path() const {
    if (text.empty())
      reject("a path");
    return text;
  }

  StepRange steps() const {
    constexpr int64_t kMostSteps = 20;
    size_t dash = text.find('-');
    auto first = parseNumber<int64_t>(text.substr(0, dash));
    auto last = dash == std::string_view::npos
                    ? first
                    : parseNumber<int64_t>(text.substr(dash + 1));
    if (!first || !last || *first < 1 || *last < *first ||
        *last - *first >= kMostSteps)
      reject(concat("a step, or a range such as 10-12 of at most ", kMostSteps,
                    " steps"));
    return {*first, *last};
  }

  RateSchedule schedule() const {
    if (text == "constant")
      return RateSchedule::Constant;
    if (text == "linear")
      return RateSchedule::Linear;
    if (text == "cosine")
      return RateSchedule::Cosine;
    reject("constant, linear or cosine");
  }
};

struct Flag {
  std::string_view name, valueName, help;
  void (*apply)(FitOptions &, Value);
};

constexpr std::array kFlags{
    Flag{"--data", "FILE", "training rows, as .npy or .safetensors (required)",
         [](FitOptions &o, Value v) { o.data = v.path(); }},
    Flag{"--weights", "PATH",
         "safetensors of a model or an adapter (default: the seed)",
         [](FitOptions &o, Value v) { o.weights.push_back(v.path()); }},
    Flag{"--out", "DIR", "where the weights and the log go (default: run)",
         [](FitOptions &o, Value v) { o.out = v.path(); }},
    Flag{"--steps", "N", "steps in the whole run (default: one epoch)",
         [](FitOptions &o, Value v) { o.steps = v.integer(1); }},
    Flag{"--lr", "X", "peak learning rate (default: 1e-4)",
         [](FitOptions &o, Value v) { o.learningRate = v.real(); }},
    Flag{"--lr-schedule", "KIND",
         "constant, linear or cosine (default: constant)",
         [](FitOptions &o, Value v) { o.schedule = v.schedule(); }},
    Flag{"--warmup", "N", "steps over which the rate rises (default: 0)",
         [](FitOptions &o, Value v) { o.warmupSteps = v.integer(0); }},
    Flag{"--weight-decay", "X", "(default: 0.01 for AdamW, 0 for SGD)",
         [](FitOptions &o, Value v) { o.weightDecay = v.real(); }},
    Flag{"--clip", "X", "largest gradient norm; 0 is off (default: 1)",
         [](FitOptions &o, Value v) { o.clipNorm = v.real(); }},
    Flag{"--loss-scale", "X", "f16: the first step's scale (default: 65536)",
         [](FitOptions &o, Value v) {
           o.lossScale = static_cast<float>(v.real(LossScaling::kLeastScale));
           o.scalingFlag = v.flag;
         }},
    Flag{"--growth-interval", "N",
         "f16: good steps until it doubles (default: 2000)",
         [](FitOptions &o, Value v) {
           o.growthInterval = v.integer(1);
           o.scalingFlag = v.flag;
         }},
    Flag{"--seed", "N",
         "for shuffling, dropout and initial weights (default: 0)",
         [](FitOptions &o, Value v) { o.seed = v.integer(0); }},
    Flag{"--no-shuffle", "", "take the rows in the file's order",
         [](FitOptions &o, Value) { o.shuffle = false; }},
    Flag{"--save-every", "N", "write a checkpoint every N steps and at the end",
         [](FitOptions &o, Value v) { o.saveEvery = v.integer(0); }},
    Flag{"--resume", "", "go on from the checkpoint in --out, if there is one",
         [](FitOptions &o, Value) { o.resume = true; }},
    Flag{"--no-save", "", "do not write the trained model, as when timing",
         [](FitOptions &o, Value) { o.saveModel = false; }},
    Flag{"--profile", "", "trace three steps after warm-up, into profile.json",
         [](FitOptions &o, Value) { o.profile = true; }},
    Flag{"--profile-steps", "A-B", "trace those steps instead",
         [](FitOptions &o, Value v) { o.profileSteps = v.steps(); }},
};

const Flag *findFlag(std::string_view name) {
  const auto *flag = std::ranges::find(kFlags, name, &Flag::name);
  return flag == kFlags.end() ? nullptr : flag;
}

} // namespace

FitOptions parseFitOptions(std::span<const std::string> words) {
  FitOptions options;
  for (size_t i = 0; i < words.size(); ++i) {
    std::string_view word = words[i];
    size_t equals = word.find('=');
    const Flag *flag = findFlag(word.substr(0, equals));
    if (!flag)
      throw UsageError(concat("'", word, "' is not a fit flag; see --help"));
    Value value{flag->name, {}};
    if (equals != std::string_view::npos) {
      value.text = word.substr(equals + 1);
      if (flag->valueName.empty())
        value.reject("no value");
    } else if (!flag->valueName.empty()) {
      if (++i == words.size() || words[i].starts_with("--"))
        throw UsageError(concat(flag->name, " needs a value: ", flag->name, " ",
                                flag->valueName));
      value.text = words[i];
    }
    flag->apply(options, value);
  }
  if (options.data.empty())
    throw UsageError("no training data was given; add --data FILE");
  return options;
}

std::optional<bool> fitFlagTakesValue(std::string_view name) {
  const Flag *flag = findFlag(name);
  return flag ? std::optional(!flag->valueName.empty()) : std::nullopt;
}

std::string fitFlagsHelp() {
  std::string help;
  for (const Flag &flag : kFlags)
    help += concat("  ", std::left, std::setw(21),
                   concat(flag.name, " ", flag.valueName), flag.help, "\n");
  return help;
}

} // namespace oslo::runtime
