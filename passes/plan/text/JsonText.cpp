//===- JsonText.cpp - Text and JSON as people save them -------------------===//

#include "passes/plan/text/JsonText.h"

#include "runtime/Error.h"
#include "runtime/support/Limits.h"
#include "runtime/support/SavedText.h"

#include <cmath>

using namespace llvm;

static bool hasHugeNumber(const json::Value &value) {
  if (const json::Array *array = value.getAsArray())
    return any_of(*array, hasHugeNumber);
  if (const json::Object *object = value.getAsObject())
    return any_of(make_second_range(*object), hasHugeNumber);
  // LLVM's `getAsInteger` lets the float 2^63 overflow.
  double number = value.getAsNumber().value_or(0);
  return !std::isfinite(number) || (number == 0x1p63 && !value.getAsUINT64());
}

Expected<json::Value> oslo::parseJsonText(StringRef text) try {
  runtime::checkNesting(text, "it");
  if (!json::isUTF8(text) || text.contains('\0'))
    return createStringError("it is not UTF-8 text; save it as that");
  Expected<json::Value> value = json::parse(text);
  if (!value)
    return createStringError("it is not JSON: " + toString(value.takeError()));
  if (hasHugeNumber(*value))
    return createStringError("it has a number that is too large to hold");
  return value;
} catch (const runtime::Error &error) {
  return createStringError(Twine(error.what()));
}

Expected<json::Value> oslo::readHandwrittenJson(StringRef path) try {
  return parseJsonText(
      runtime::toStrictJson(runtime::readSmallText(path.str(), "it")));
} catch (const runtime::Error &error) {
  return createStringError(Twine(error.what()));
}
