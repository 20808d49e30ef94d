//===- Flag.cpp - A flag, and where its value goes ------------------------===//

#include "tools/oslo/Flag.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace llvm;
using namespace oslo;

void oslo::recordWords(MutableArrayRef<Flag> flags,
                       std::vector<std::string> &words) {
  for (Flag &flag : flags)
    flag.store = [&words, flag](StringRef value) {
      words.push_back((flag.name + (value.empty() ? "" : "=") + value).str());
      return flag.store(value);
    };
}

Store oslo::storeSwitch(bool &place) {
  return [&place](StringRef value) {
    place = true;
    return value.empty() ? "" : "no value";
  };
}

Store oslo::storeText(std::string &place) {
  return [&place](StringRef value) {
    place = value;
    return "";
  };
}

Store oslo::storeEach(std::vector<std::string> &place) {
  return [&place](StringRef value) {
    place.push_back(value.str());
    return "";
  };
}

Store oslo::storeJoined(std::string &place, char separator) {
  return [&place, separator](StringRef value) {
    if (!place.empty())
      place += separator;
    place += value;
    return "";
  };
}

Store oslo::storeSize(std::optional<int64_t> &place) {
  return [&place](StringRef value) -> StringRef {
    int32_t size = 0;
    if (!to_integer(value, size, /*Base=*/10) || size < 1)
      return "a whole number from 1 to 2147483647";
    place = size;
    return "";
  };
}

Store oslo::storePositive(std::optional<double> &place) {
  return [&place](StringRef value) {
    double &number = place.emplace();
    return to_float(value, number) && number > 0 && std::isfinite(number)
               ? ""
               : "a finite number above 0";
  };
}
