//===- SavedText.cpp - Text as people save it -----------------------------===//

#include "runtime/support/SavedText.h"

#include "runtime/support/File.h"
#include "runtime/support/Limits.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <locale>

namespace oslo::runtime {

namespace fs = std::filesystem;

static constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF",
                                  kLittleMark = "\xFF\xFE",
                                  kBigMark = "\xFE\xFF";

bool hasByteOrderMark(std::string_view bytes) {
  return bytes.starts_with(kUtf8Mark) || bytes.starts_with(kLittleMark) ||
         bytes.starts_with(kBigMark);
}

/// iconv would need modules that a bare container lacks.
static std::optional<std::string> fromUtf16(std::string_view bytes,
                                            bool isBigEndian) {
  std::u16string units(bytes.size() / 2, 0);
  for (size_t i = 0; i < units.size(); ++i)
    units[i] = uint8_t(bytes[2 * i + !isBigEndian]) << 8 |
               uint8_t(bytes[2 * i + isBigEndian]);
  constexpr size_t kMostBytesPerUnit = 3;
  std::u8string text(units.size() * kMostBytesPerUnit, 0);
  std::mbstate_t state{};
  const char16_t *read = nullptr, *end = units.data() + units.size();
  char8_t *written = nullptr;
  std::use_facet<std::codecvt<char16_t, char8_t, std::mbstate_t>>(
      std::locale::classic())
      .out(state, units.data(), end, read, text.data(),
           text.data() + text.size(), written);
  if (read != end || bytes.size() % 2)
    return std::nullopt;
  return std::string(text.data(), written);
}

std::string decodeText(std::string_view bytes) {
  if (bytes.starts_with(kUtf8Mark))
    bytes.remove_prefix(kUtf8Mark.size());
  else if (hasByteOrderMark(bytes))
    if (auto text = fromUtf16(bytes.substr(kBigMark.size()),
                              bytes.starts_with(kBigMark)))
      return std::move(*text);
  return std::string(bytes);
}

/// UTF-32, and UTF-16 without its mark, have zeros in their first letter.
static std::string decodeOrFail(std::string_view bytes,
                                std::string_view subject) {
  checkTextSize(bytes.size(), subject);
  std::string text = decodeText(bytes);
  if (std::string_view(text).substr(0, 4).find('\0') != std::string::npos)
    fail(subject, " is not UTF-8 text; save it as UTF-8");
  return text;
}

std::string readText(const fs::path &path) {
  return decodeOrFail(MappedFile(path).bytes(), concat(path));
}

std::string readSmallText(const fs::path &path, std::string_view subject) {
  constexpr size_t kMostBytes = 1 << 20;
  std::string bytes(kMostBytes + 1, 0);
  std::ifstream file(path, std::ios::binary);
  file.read(bytes.data(), std::ssize(bytes));
  if (!file.eof() && !file)
    fail("cannot read ", subject, ": ", describeErrno(errno));
  bytes.resize(file.gcount());
  if (bytes.size() > kMostBytes)
    fail(subject, " is over 1 MiB, too large for a file of settings");
  return decodeOrFail(bytes, subject);
}

/// Of the comment that `text` starts with, or 0.
static size_t measureComment(std::string_view text) {
  if (text.starts_with("//"))
    return std::min(text.find_first_of("\r\n"), text.size());
  size_t end = text.starts_with("/*") ? text.find("*/", 2) : text.npos;
  return end == text.npos ? 0 : end + 2;
}

std::string toStrictJson(std::string text) {
  size_t comma = text.npos;
  char last = '[';
  for (size_t at = 0; at < text.size(); ++at) {
    size_t length = measureComment(std::string_view(text).substr(at));
    // The parser will refuse a comment that never ends.
    if (length == 0 && text.compare(at, 2, "/*") == 0)
      break;
    std::replace_if(
        &text[at], &text[at + length], [](char c) { return c != '\n'; }, ' ');
    if (std::isspace(uint8_t(text[at])))
      continue;
    if ((text[at] == '}' || text[at] == ']') && comma != text.npos)
      text[comma] = ' ';
    comma = text[at] == ',' && last != '[' && last != '{' ? at : text.npos;
    last = text[at];
    if (last == '"')
      for (++at; at < text.size() && text[at] != '"'; ++at)
        at += text[at] == '\\';
  }
  return text;
}

} // namespace oslo::runtime
