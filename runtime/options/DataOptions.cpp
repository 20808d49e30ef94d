//===- DataOptions.cpp - What a run reads ---------------------------------===//

#include "runtime/options/DataOptions.h"

namespace oslo::runtime {

FlagGroup DataOptions::flags() {
  std::vector<Flag> flags{
      {"--data", "FILE",
       "a .npy, .npz, .safetensors or .bin of tokens, or a\n"
       "folder or glob of them; A,B joins sources, and\n"
       "A:0.7,B:0.3 blends them (required)",
       [this](FlagValue v) { path = v.path(); }},
      {"--no-shuffle", "", "take the rows in the file's order",
       [this](FlagValue) { shuffle = false; }},
      {"--drop-last", "", "leave out an epoch's last batch if it is short",
       [this](FlagValue) { dropLast = true; }},
      {"--eos-token", "ID",
       "what divides the documents of a token file, if they\n"
       "are packed (default: the config's eos_token_id)",
       [this](FlagValue v) { eosToken = v.integer(0); }},
  };
  return {"Data", std::move(flags), [this] {
            if (path.empty())
              throw UsageError("no training data was given; add --data FILE");
          }};
}

} // namespace oslo::runtime
