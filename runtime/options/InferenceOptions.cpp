//===- InferenceOptions.cpp - The flags of evaluate and predict -----------===//

#include "runtime/options/InferenceOptions.h"

#include <algorithm>

namespace oslo::runtime {

std::vector<FlagGroup> InferenceOptions::flagsWith(FlagGroup own) {
  data.shuffle = false;
  FlagGroup reading = data.flags();
  std::ranges::find(reading.flags, "--no-shuffle", &Flag::name)->help = "";
  reading.flags.push_back({"--batches", "N",
                           "take only the first N batches (default: all)",
                           [this](FlagValue v) { batches = v.integer(1); }});
  reading.check = [this] {
    if (data.path.empty())
      throw UsageError("no data was given; add --data FILE");
  };
  own.flags.push_back({"--overwrite", "", "replace --out if it exists",
                       [this](FlagValue) { overwrites = true; }});
  own.flags.push_back({"--seed", "N",
                       "for what is random in evaluation mode (default: 0)",
                       [this](FlagValue v) { seed = v.integer(0); }});
  return {reading, weights.flags(), own, launch.flags()};
}

std::vector<FlagGroup> EvaluateOptions::flags() {
  std::vector<Flag> flags{
      {"--out", "FILE", "write the results there too, as JSON",
       [this](FlagValue v) { out = v.path(); }},
  };
  return flagsWith({"Evaluation", std::move(flags)});
}

static void addNames(FlagValue value, std::vector<std::string> &names) {
  for (size_t start = 0; start <= value.text.size();) {
    size_t end = std::min(value.text.find(',', start), value.text.size());
    if (end == start)
      value.reject("names with commas between, or all");
    names.emplace_back(value.text.substr(start, end - start));
    start = end + 1;
  }
}

static PredictOptions::Feed parseFeed(FlagValue value) {
  size_t sign = value.text.find('=');
  if (sign == 0 || sign >= value.text.size() - 1 || value.text.empty())
    value.reject("OUTPUT=INPUT");
  return {std::string(value.text.substr(0, sign)),
          std::string(value.text.substr(sign + 1))};
}

std::vector<FlagGroup> PredictOptions::flags() {
  std::vector<Flag> flags{
      {"--out", "FILE", "the .safetensors to write (required)",
       [this](FlagValue v) { out = v.path(); }},
      {"--outputs", "A,B",
       "which to write, or all (default: a language model's\n"
       "likeliest tokens, and all of any other model's)",
       [this](FlagValue v) { addNames(v, outputs); }},
      {"--rollout", "N",
       "run the model N times, each on its last output; a\n"
       "causal language model generates N tokens greedily",
       [this](FlagValue v) { rollout = v.integer(1); }},
      {"--feed", "OUT=IN",
       "which output becomes which input (default: by name,\n"
       "or else by shape); may be repeated",
       [this](FlagValue v) { feeds.push_back(parseFeed(v)); }},
      {"--prompt-length", "N", "generate after the first N tokens of each row",
       [this](FlagValue v) { promptLength = v.integer(1); }},
  };
  auto check = [this] {
    if (out.empty())
      throw UsageError("no file was given for the predictions; add --out "
                       "FILE.safetensors");
    if (!rollout && (promptLength || !feeds.empty()))
      throw UsageError(
          std::string(promptLength ? "--prompt-length" : "--feed") +
          " is for a rollout; add --rollout N");
  };
  return flagsWith({"Prediction", std::move(flags), check});
}

EvaluateOptions parseEvaluateOptions(std::span<const std::string> words) {
  EvaluateOptions options;
  options.words = parseFlags("evaluate", options.flags(), words);
  return options;
}

PredictOptions parsePredictOptions(std::span<const std::string> words) {
  PredictOptions options;
  options.words = parseFlags("predict", options.flags(), words);
  options.data.isForPrediction = true;
  return options;
}

} // namespace oslo::runtime
