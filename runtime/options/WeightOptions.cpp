//===- WeightOptions.cpp - The weights that a command starts from ---------===//

#include "runtime/options/WeightOptions.h"

namespace oslo::runtime {

FlagGroup WeightOptions::flags() {
  std::vector<Flag> flags{
      {"--weights", "PATH", "of a model or an adapter (default: from the seed)",
       [this](FlagValue v) { paths.push_back(v.path()); }},
  };
  return {"Weights", std::move(flags)};
}

} // namespace oslo::runtime
