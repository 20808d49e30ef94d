//===- Fuzzer.cpp - What libFuzzer calls ----------------------------------===//

#include "test/fuzz/Parser.h"

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <random>

using oslo::fuzz::Parser;

static const Parser &chooseParser() {
  std::span<const Parser> parsers = oslo::fuzz::getParsers();
  const char *name = std::getenv("OSLO_PARSER");
  auto found = std::ranges::find(parsers, name ? name : "", &Parser::name);
  if (found != parsers.end())
    return *found;
  std::cerr << "set OSLO_PARSER to one of:";
  for (const Parser &parser : parsers)
    std::cerr << ' ' << parser.name;
  std::cerr << '\n';
  std::_Exit(2);
}

/// The numbers and words of a text.
static std::vector<std::string_view> findTokens(std::string_view text,
                                                bool numbersOnly) {
  std::vector<std::string_view> tokens;
  auto belongs = [&](unsigned char letter) {
    return std::isdigit(letter) ||
           (!numbersOnly && (std::isalpha(letter) || letter == '_'));
  };
  for (const char *at = text.begin();
       (at = std::find_if(at, text.end(), belongs)) != text.end();)
    at = tokens.emplace_back(at, std::find_if_not(at, text.end(), belongs))
             .end();
  return tokens;
}

// NOLINTBEGIN(readability-identifier-naming): libFuzzer chose these names.
extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

/// Changing bytes seldom leaves JSON or IR well formed, so every second change
/// swaps a number for an extreme one, or a word for another.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size,
                                          size_t most, unsigned seed) {
  static constexpr std::string_view kExtremes[] = {"0",
                                                   "1",
                                                   "2",
                                                   "3",
                                                   "7",
                                                   "-1",
                                                   "-2",
                                                   "65536",
                                                   "2147483647",
                                                   "4294967296",
                                                   "4611686018427387904",
                                                   "9223372036854775807",
                                                   "-9223372036854775808",
                                                   "18446744073709551615",
                                                   "0.5",
                                                   "1e300",
                                                   "null",
                                                   "[]",
                                                   "{}",
                                                   "\"\""};
  std::mt19937 random(seed);
  std::string text(reinterpret_cast<const char *>(data), size);
  bool swapsNumber = random() % 3;
  std::vector<std::string_view> tokens = findTokens(text, swapsNumber);
  if (tokens.empty() || random() % 2)
    return LLVMFuzzerMutate(data, size, most);
  std::string_view old = tokens[random() % tokens.size()];
  std::string other(swapsNumber ? kExtremes[random() % std::size(kExtremes)]
                                : tokens[random() % tokens.size()]);
  text.replace(old.data() - text.data(), old.size(), other);
  return text.copy(reinterpret_cast<char *>(data), most);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const Parser &parser = chooseParser();
  parser.run({reinterpret_cast<const char *>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
