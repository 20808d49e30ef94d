//===- Support.cpp - What all stand-ins share -----------------------------===//

#include "test/standins/Support.h"

#include <cstdio>
#include <cstdlib>
#include <sysexits.h>
#include <utility>

namespace oslo::standins {

static std::function<std::string()> describePlace;

std::string readVariable(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

uint64_t seed() {
  static const uint64_t value = [] {
    std::string text = readVariable("OSLO_STANDIN_SEED");
    auto number = runtime::parseNumber<uint64_t>(text.empty() ? "0" : text);
    require(number.has_value(), "OSLO_STANDIN_SEED is '", text,
            "', but must be a whole number");
    return *number;
  }();
  return value;
}

std::mt19937_64 &generator() {
  static std::mt19937_64 instance(seed());
  return instance;
}

Place::Place(std::function<std::string()> describe)
    : outer(std::exchange(describePlace, std::move(describe))) {}

Place::~Place() { describePlace = std::move(outer); }

void endProcess(const std::string &message) {
  std::string place = describePlace ? describePlace() + ": " : "";
  std::fprintf(stderr, "stand-in: %s%s\n", place.c_str(), message.c_str());
  std::fflush(nullptr);
  std::_Exit(EX_SOFTWARE);
}

} // namespace oslo::standins
