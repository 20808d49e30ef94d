//===- SaveOptions.cpp - What a run writes --------------------------------===//

#include "runtime/options/SaveOptions.h"

namespace oslo::runtime {

FlagGroup SaveOptions::flags() {
  std::vector<Flag> flags{
      {"--out", "DIR", "where the weights and the log go (default: run)",
       [this](FlagValue v) { out = v.path(); }},
      {"--save-every", "N", "write a checkpoint every N steps and at the end",
       [this](FlagValue v) { every = v.integer(0); }},
      {"--resume", "", "go on from the checkpoint in --out, if there is one",
       [this](FlagValue) { resume = true; }},
      {"--no-save", "", "do not write the trained model, as when timing",
       [this](FlagValue) { savesModel = false; }},
  };
  return {"Saving", std::move(flags)};
}

} // namespace oslo::runtime
