//===- PlanReader.cpp - Checked reading of plan JSON ----------------------===//

#include "tools/report/PlanReader.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace llvm;
using namespace oslo::report;

template <typename T>
T PlanReader::expect(std::optional<T> found, const char *what) const {
  if (!found && problem->empty())
    *problem = formatv("{0} is {1}, wanted {2}", path,
                       value ? formatv("{0}", *value).str() : "missing", what);
  return found.value_or(T());
}

PlanReader PlanReader::operator[](StringRef key) const {
  const json::Object *object = value ? value->getAsObject() : nullptr;
  return {object ? object->get(key) : nullptr, path + "." + key.str(),
          *problem};
}

double PlanReader::number() const {
  std::optional<double> found = value ? value->getAsNumber() : std::nullopt;
  if (found && (*found < 0 || !std::isfinite(*found)))
    found.reset();
  return expect(found, "a number of 0 or more");
}

int64_t PlanReader::integer() const {
  return std::llround(std::min(number(), 0x1p62));
}

bool PlanReader::flag() const {
  return expect(value ? value->getAsBoolean() : std::nullopt, "true or false");
}

std::string PlanReader::text() const {
  return expect(value ? value->getAsString() : std::nullopt, "a string").str();
}

std::vector<PlanReader> PlanReader::items() const {
  std::vector<PlanReader> items;
  if (!exists())
    return items;
  const json::Array *array = value->getAsArray();
  if (!array)
    return expect<std::vector<PlanReader>>(std::nullopt, "a list");
  for (const json::Value &item : *array)
    items.push_back({&item, formatv("{0}[{1}]", path, items.size()), *problem});
  return items;
}
