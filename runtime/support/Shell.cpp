//===- Shell.cpp - Words for a shell --------------------------------------===//

#include "runtime/support/Shell.h"

#include <algorithm>
#include <cctype>
#include <utility>

namespace oslo::runtime {

static bool isAmong(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

std::string quoteForShell(std::string_view text) {
  auto isPlain = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) ||
           isAmong(letter, "_-+=,.:/@%");
  };
  if (!text.empty() && std::ranges::all_of(text, isPlain))
    return std::string(text);
  std::string word = "'";
  for (char letter : text)
    word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return word + "'";
}

std::optional<std::vector<std::string>> splitIntoWords(std::string_view text) {
  std::vector<std::string> words;
  bool isInWord = false;
  char quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    char letter = text[at];
    if (!quote && isAmong(letter, " \t\r\n")) {
      isInWord = false;
      continue;
    }
    if (!std::exchange(isInWord, true))
      words.emplace_back();
    if (letter == '\\' && at + 1 < text.size() &&
        (!quote || (quote == '"' && isAmong(text[at + 1], "\"\\$`"))))
      words.back() += text[++at];
    else if (quote ? letter == quote : isAmong(letter, "'\""))
      quote = quote ? '\0' : letter;
    else
      words.back() += letter;
  }
  return quote ? std::nullopt : std::optional(words);
}

} // namespace oslo::runtime
