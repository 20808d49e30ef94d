//===- Digest.cpp - Whether a plan's choices were edited ------------------===//

#include "passes/plan/json/Digest.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;

static void spellCanonically(const json::Value &value, raw_ostream &stream) {
  if (const json::Object *object = value.getAsObject()) {
    for (const auto *entry : json::sortedElements(*object)) {
      StringRef key = entry->first;
      if (!is_contained({"note", "name", "segment", "parameter"}, key))
        spellCanonically(entry->second, stream << key);
    }
  } else if (const json::Array *array = value.getAsArray()) {
    for (const json::Value &item : *array)
      spellCanonically(item, stream);
  } else if (std::optional<double> number = value.getAsNumber()) {
    // An editor may have rounded the last digits.
    stream << format("%.12g", *number);
  } else {
    stream << value;
  }
  stream << ';';
}

std::string oslo::digestChoices(const json::Object &plan) {
  std::string text;
  raw_string_ostream stream(text);
  for (StringRef key :
       {"layout", "placements", "splits", "policies", "ghost_batches",
        "optimizer", "model", "cluster", "budget_bytes", "host_budget_bytes"})
    if (const json::Value *value = plan.get(key))
      spellCanonically(*value, stream);
  return utohexstr(xxh3_64bits(text), /*LowerCase=*/true, /*Width=*/16);
}
