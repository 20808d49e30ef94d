//===- SaveOptions.cpp - What a run writes --------------------------------===//

#include "runtime/options/SaveOptions.h"

#include "runtime/support/Text.h"

namespace oslo::runtime {

static void storeInterval(SaveOptions &options, FlagValue value) {
  bool isTime = !value.text.empty() && std::isalpha(uint8_t(value.text.back()));
  std::optional<int64_t> steps = parseNumber<int64_t>(value.text);
  if (!isTime && !(steps >= 0))
    value.reject("a number of steps, or a time such as 30m or 2h");
  options.everySteps = steps.value_or(0);
  options.everySeconds = isTime ? value.seconds() : 0;
}

FlagGroup SaveOptions::flags() {
  std::vector<Flag> flags{
      {"--out", "DIR", "where the weights and the log go (default: run)",
       [this](FlagValue v) { out = v.path(); }},
      {"--overwrite", "", "replace the run or the model that --out holds",
       [this](FlagValue) { overwrite = true; }},
      {"--resume", "", "go on from the newest checkpoint in --out, if any",
       [this](FlagValue) { resume = true; }},
      {"--save-every", "N",
       "write a checkpoint every N steps and at the end; N\nmay also be a "
       "time, such as 30m or 2h",
       [this](FlagValue v) { storeInterval(*this, v); }},
      {"--keep-last", "N", "delete all checkpoints but N and the best",
       [this](FlagValue v) { keepLast = v.integer(1); }},
      {"--save-memory", "SIZE",
       "host memory in which a rank's part of a checkpoint\nwaits for the disk "
       "(default: half of what is free)",
       [this](FlagValue v) { snapshotBytes = v.bytes(); }},
      {"--tokenizer", "DIR",
       "the tokenizer to save (default: that of --weights)",
       [this](FlagValue v) { tokenizer = v.path(); }},
      {"--no-save", "", "do not write the trained model, as when timing",
       [this](FlagValue) { savesModel = false; }},
  };
  auto check = [this] {
    if (resume && overwrite)
      throw UsageError("--resume goes on with the run in --out, but "
                       "--overwrite deletes it; give only one of them");
  };
  return {"Saving", std::move(flags), check};
}

} // namespace oslo::runtime
