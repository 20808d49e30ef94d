//===- PlanText.cpp - A plan before its fields are read -------------------===//

#include "passes/plan/json/PlanText.h"

#include "passes/plan/cluster/JsonReader.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace llvm;

/// The parser recurses, so this is checked first.
static bool nestsTooDeep(StringRef text) {
  constexpr int kMaxDepth = 200;
  int depth = 0;
  bool isInString = false;
  for (size_t at = 0; at < text.size() && depth <= kMaxDepth; ++at) {
    char next = text[at];
    isInString ^= next == '"';
    if (isInString)
      at += next == '\\';
    else
      depth += (next == '[' || next == '{') - (next == ']' || next == '}');
  }
  return depth > kMaxDepth;
}

static bool hasInfinity(const json::Value &value) {
  if (const json::Array *array = value.getAsArray())
    return any_of(*array, hasInfinity);
  if (const json::Object *object = value.getAsObject())
    return any_of(make_second_range(*object), hasInfinity);
  return !std::isfinite(value.getAsNumber().value_or(0));
}

Expected<json::Value> oslo::parseJsonText(StringRef text) {
  text.consume_front("\xEF\xBB\xBF");
  if (!json::isUTF8(text) || text.contains('\0'))
    return createStringError("it is not UTF-8 text; save it as that");
  if (nestsTooDeep(text))
    return createStringError("it nests too deeply");
  Expected<json::Value> value = json::parse(text);
  if (!value)
    return createStringError("it is not JSON: " + toString(value.takeError()));
  if (hasInfinity(*value))
    return createStringError("it has a number that is too large to hold");
  return value;
}

Expected<json::Object> oslo::parsePlanText(StringRef text) {
  Expected<json::Value> value = parseJsonText(text);
  if (!value)
    return value.takeError();
  json::Object *plan = value->getAsObject();
  if (!plan || !plan->get("cluster") || !plan->get("version"))
    return createStringError("it has no cluster or no version; write one with "
                             "'oslo plan --json', without --sweep");
  if (plan->getInteger("version") != kPlanVersion)
    return createStringError(formatv(
        "it has version {0}, and this Oslo reads version {1}; plan again",
        *plan->get("version"), kPlanVersion));
  return std::move(*plan);
}
