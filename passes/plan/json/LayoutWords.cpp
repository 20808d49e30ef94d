//===- LayoutWords.cpp - A layout in words --------------------------------===//

#include "passes/plan/json/LayoutWords.h"

#include "passes/plan/json/Numbers.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace llvm;
using namespace oslo;
using namespace oslo::report;

/// The kinds of parallelism among whose ranks ZeRO shares the state.
static SmallVector<std::string> describeReplicas(const JsonReader &layout) {
  SmallVector<std::string> parts;
  if (int64_t dp = layout["dp"].integer(); dp > 1) {
    parts.push_back(formatv("{0}-way data parallel", dp));
    if (int64_t ep = layout["ep"].integer(1); ep > 1)
      parts.back() += formatv(" with experts over {0}", ep);
  }
  if (int64_t cp = layout["cp"].integer(1); cp > 1)
    parts.push_back(formatv("{0}-way context parallel", cp));
  SmallVector<std::string> tiles;
  for (auto [key, name] :
       {std::pair("d", "deep"), {"h", "high"}, {"w", "wide"}})
    if (int64_t size = layout[key].integer(1); size > 1)
      tiles.push_back(formatv("{0} {1}", size, name));
  if (!tiles.empty())
    parts.push_back("tiles " + join(tiles, " and "));
  return parts;
}

static std::string getTensorMode(const JsonReader &layout) {
  return layout["tp_mode"].exists() ? layout["tp_mode"].text() : "1d";
}

static std::string describeTensorRanks(const JsonReader &layout) {
  int64_t tp = layout["tp"].integer();
  std::string words = formatv("{0}-way tensor{1} parallel", tp,
                              layout["sp"].integer() ? " and sequence" : "");
  std::string mode = getTensorMode(layout);
  if (mode == "1d")
    return words;
  int64_t depth = std::max<int64_t>(layout["tp_depth"].integer(1), 1);
  return formatv("{0} ({1}-D: {2}{3} by {3})", words,
                 StringRef(mode).rtrim('d'),
                 depth > 1 ? std::to_string(depth) + " by " : "",
                 std::llround(std::sqrt(tp / depth)));
}

std::string oslo::describeMesh(const JsonReader &layout) {
  SmallVector<std::string> parts = describeReplicas(layout);
  bool hasReplicas = !parts.empty() || layout["tp_depth"].integer(1) > 1;
  if (layout["tp"].integer() > 1)
    parts.push_back(describeTensorRanks(layout));
  if (int64_t zero = layout["zero"].integer(0); zero > 0 && hasReplicas)
    parts.front() += formatv(" (ZeRO {0})", zero);
  int64_t pp = layout["pp"].integer();
  int64_t chunks = layout["chunks"].integer(1);
  if (pp > 1 || chunks > 1)
    parts.push_back(
        formatv("{0}{1} ({2})", formatCount(pp, "stage"),
                chunks > 1 ? " of " + formatCount(chunks, "chunk") : "",
                layout["schedule"].text()));
  return parts.empty() ? "one device" : join(parts, " × ");
}

/// Empty unless there is a choice.
static std::string describeAttention(const JsonReader &plan) {
  JsonReader layout = plan["layout"];
  if (layout["attention"].text() == "unfused")
    return "attention is unfused";
  bool isSplit = layout["cp"].integer(1) > 1 ||
                 (layout["sp"].integer() && getTensorMode(layout) != "1d");
  if (!isSplit || !plan["model"]["attends"].flag(false))
    return "";
  return layout["cp_mode"].text() == "ring"
             ? "attention passes keys round a ring"
             : "attention trades the sequence for heads";
}

/// The pin that counts the ranks of `axis`, and how many lie along it.
static std::pair<StringRef, int64_t> measureAxis(const JsonReader &layout,
                                                 StringRef axis) {
  int64_t tp = layout["tp"].integer(), depth = layout["tp_depth"].integer(1);
  if (axis == "dp")
    return {axis, layout["dp"].integer() / layout["ep"].integer(1)};
  if (axis == "td")
    return {"tp", depth};
  if (axis == "tr" || (axis == "tp" && getTensorMode(layout) != "1d"))
    return {"tp", std::llround(std::sqrt(tp / depth))};
  return {axis, layout[axis].integer()};
}

static std::string listInWords(ArrayRef<StringRef> words) {
  return join(words.drop_back(), ", ") + (words.size() > 1 ? " and " : "") +
         words.back().str();
}

using PinSet = SetVector<StringRef>;

/// The pins in `order`, which is the plan's and which they point into: those
/// whose groups stay within a node, and the others. Innermost come first.
static std::pair<PinSet, PinSet> sortByReach(const JsonReader &plan,
                                             StringRef order) {
  int64_t perNode = plan["cluster"]["devices_per_node"].integer();
  bool isOneNode = plan["cluster"]["devices"].integer() <= perNode;
  SmallVector<StringRef> axes = to_vector(split(order, '/'));
  PinSet within, across;
  int64_t span = 1;
  for (StringRef axis : reverse(axes)) {
    auto [pin, size] = measureAxis(plan["layout"], axis);
    span *= size;
    (isOneNode || perNode % span == 0 ? within : across).insert(pin);
  }
  within.set_subtract(across);
  return {within, across};
}

bool oslo::crossesNodes(const JsonReader &plan, StringRef pin) {
  std::string order = plan["layout"]["order"].text();
  return !order.empty() && sortByReach(plan, order).second.contains(pin);
}

/// Empty but on several nodes, with axes to choose from.
static std::string describeOrder(const JsonReader &plan) {
  std::string order = plan["layout"]["order"].text();
  if (!StringRef(order).contains('/'))
    return "";
  auto [within, across] = sortByReach(plan, order);
  if (across.empty())
    return "";
  return (within.empty()
              ? ""
              : listInWords(within.getArrayRef()) + " within a node, ") +
         listInWords(across.getArrayRef()) + " across nodes";
}

std::vector<std::string> oslo::listLayoutNotes(const JsonReader &plan) {
  int64_t dp = plan["layout"]["dp"].integer();
  int64_t samples = plan["layout"]["microbatch"].integer();
  std::vector<std::string> notes{formatCount(plan["microbatches"].integer(),
                                             "micro-batch", "micro-batches") +
                                 " of " + formatCount(samples, "sample") +
                                 (dp > 1 ? " on each replica" : "")};
  if (plan["ghost_batches"].flag(false))
    notes.push_back("statistics across samples cover ghost batches of " +
                    std::to_string(samples * dp));
  notes.push_back(describeAttention(plan));
  notes.push_back(describeOrder(plan));
  std::erase(notes, "");
  return notes;
}

StringRef oslo::nameCause(const TimeTerm &term, ArrayRef<JsonReader> plans) {
  auto cutsImages = [](const JsonReader &plan) {
    return any_of(ArrayRef<StringRef>{"d", "h", "w"}, [&](StringRef pin) {
      return plan["layout"][pin].integer(1) > 1;
    });
  };
  if (term.seconds == &StepTime::tileParallel && none_of(plans, cutsImages))
    return "context-parallel traffic";
  return term.words;
}
