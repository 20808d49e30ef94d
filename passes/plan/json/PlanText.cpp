//===- PlanText.cpp - A plan before its fields are read -------------------===//

#include "passes/plan/json/PlanText.h"

#include "passes/plan/text/JsonReader.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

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
