//===- ActivationTable.cpp - What --list-activations prints ---------------===//

#include "tools/oslo/ActivationTable.h"

#include "passes/plan/text/Bytes.h"
#include "tools/report/Format.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace oslo;
using namespace oslo::report;

/// "kept", or "8 kept, 4 recomputed" where the calls differ.
static Row describeCalls(const JsonReader &calls) {
  constexpr std::pair<StringLiteral, StringLiteral> kFates[] = {
      {"kept", "kept"},
      {"swapped", "swapped"},
      {"recomputed", "recomputed"},
      {"in_pieces", "in pieces"},
      {"unneeded", "not needed"}};
  int64_t total = 0;
  std::vector<std::string> parts;
  std::string only;
  for (auto [key, words] : kFates) {
    if (!calls[key].exists())
      continue;
    total += calls[key].integer();
    only = words;
    parts.push_back(std::to_string(calls[key].integer()) + " " + only);
  }
  return {std::to_string(total), parts.size() == 1 ? only : join(parts, ", ")};
}

std::string oslo::renderActivationTable(const JsonReader &plan) {
  std::vector<Row> rows{
      {"name", "size", "recompute", "swap", "policy", "calls", "plan"}};
  for (const JsonReader &activation : plan["activations"].items()) {
    JsonReader recompute = activation["recompute_seconds"];
    std::string policy = activation["policy"].text();
    Row &row = rows.emplace_back(Row{
        activation["name"].text(), formatBytes(activation["bytes"].integer()),
        recompute.exists() ? formatSeconds(recompute.number()) : "-",
        formatSeconds(activation["swap_seconds"].number()),
        policy == "auto" ? "-" : policy});
    append_range(row, describeCalls(activation["calls"]));
  }
  return "\nActivations, for one call on one rank and one micro-batch\n" +
         removeStyles(drawTable(rows, "lrrrlrl"));
}
