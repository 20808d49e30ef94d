//===- Suggestion.cpp - The name that was probably meant ------------------===//

#include "runtime/support/Suggestion.h"

#include "runtime/support/Text.h"

#include <algorithm>
#include <numeric>

namespace oslo::runtime {

/// Letters left out, added, replaced or swapped with their neighbour.
static size_t countSlips(std::string_view typed, std::string_view name) {
  auto matches = [&](size_t i, size_t j) {
    return std::tolower(uint8_t(typed[i - 1])) ==
           std::tolower(uint8_t(name[j - 1]));
  };
  std::vector<size_t> row(name.size() + 1), above = row, twoAbove = row;
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= typed.size(); ++i) {
    twoAbove.swap(above);
    above.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= name.size(); ++j) {
      row[j] = std::min(
          {above[j] + 1, row[j - 1] + 1, above[j - 1] + !matches(i, j)});
      if (i > 1 && j > 1 && matches(i, j - 1) && matches(i - 1, j))
        row[j] = std::min(row[j], twoAbove[j - 2] + 1);
    }
  }
  return row.back();
}

std::optional<std::string>
suggestAmong(std::string_view typed, std::span<const std::string_view> names) {
  constexpr size_t kLettersPerSlip = 3, kSlipsOfShortening = 2,
                   kLongestName = 200;
  if (typed.size() > kLongestName)
    return std::nullopt;
  auto countLetters = [](std::string_view word) {
    return word.size() - std::ranges::count(word, '-');
  };
  size_t least = countLetters(typed) / kLettersPerSlip + 2;
  std::optional<std::string> suggestion;
  for (std::string_view name : names) {
    size_t slips = countSlips(typed, name);
    if (name.starts_with(typed) || typed.starts_with(name))
      slips = std::min(slips, kSlipsOfShortening);
    if (slips < std::min(least, countLetters(name)) && name != typed) {
      least = slips;
      suggestion = concat("; did you mean '", name, "'?");
    }
  }
  return suggestion;
}

} // namespace oslo::runtime
