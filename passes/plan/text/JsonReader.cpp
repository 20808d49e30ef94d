//===- JsonReader.cpp - Checked reading of plan JSON ----------------------===//

#include "passes/plan/text/JsonReader.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace llvm;
using namespace oslo;

void JsonReader::complain(const char *wanted) const {
  if (problem->empty())
    *problem =
        formatv("{0} is {1}, wanted {2}", path,
                value ? formatv("{0}", *value).str() : "missing", wanted);
}

template <typename T>
T JsonReader::expect(std::optional<T> found, const char *wanted) const {
  if (!found)
    complain(wanted);
  return found.value_or(T());
}

JsonReader JsonReader::operator[](StringRef key) const {
  const json::Object *object = value ? value->getAsObject() : nullptr;
  return {object ? object->get(key) : nullptr, path + "." + key.str(),
          *problem};
}

double JsonReader::number() const {
  std::optional<double> found = value ? value->getAsNumber() : std::nullopt;
  if (found && (*found < 0 || !std::isfinite(*found)))
    found.reset();
  return expect(found, "a number of 0 or more");
}

int64_t JsonReader::integer(std::optional<int64_t> usual) const {
  std::optional<int64_t> found = exists() ? value->getAsInteger() : usual;
  return expect(found >= 0 ? found : std::nullopt,
                "a whole number of 0 or more");
}

bool JsonReader::flag(std::optional<bool> usual) const {
  return expect(exists() ? value->getAsBoolean() : usual, "true or false");
}

std::string JsonReader::text() const {
  return expect(value ? value->getAsString() : std::nullopt, "a string").str();
}

std::vector<JsonReader> JsonReader::items() const {
  std::vector<JsonReader> items;
  if (!exists())
    return items;
  const json::Array *array = value->getAsArray();
  if (!array)
    return expect<std::vector<JsonReader>>(std::nullopt, "a list");
  for (const json::Value &item : *array)
    items.push_back({&item, formatv("{0}[{1}]", path, items.size()), *problem});
  return items;
}
