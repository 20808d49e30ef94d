//===- JsonText.cpp - Text and JSON as people save them -------------------===//

#include "passes/plan/cluster/JsonText.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"

#include <cmath>
#include <cstring>
#include <fstream>

using namespace llvm;

std::string oslo::decodeText(StringRef bytes) {
  ArrayRef<char> all(bytes.data(), bytes.size());
  if (std::string text;
      hasUTF16ByteOrderMark(all) && convertUTF16ToUTF8String(all, text))
    return text;
  bytes.consume_front("\xEF\xBB\xBF");
  return bytes.str();
}

/// The parser recurses, so this is checked first.
static bool nestsTooDeep(StringRef text) {
  constexpr int kMaxDepth = 200;
  int depth = 0;
  bool isInString = false;
  for (size_t at = 0; at < text.size() && depth <= kMaxDepth; ++at) {
    char next = text[at];
    isInString ^= next == '"';
    if (isInString)
      at += next == '\\';
    else
      depth += (next == '[' || next == '{') - (next == ']' || next == '}');
  }
  return depth > kMaxDepth;
}

static bool hasInfinity(const json::Value &value) {
  if (const json::Array *array = value.getAsArray())
    return any_of(*array, hasInfinity);
  if (const json::Object *object = value.getAsObject())
    return any_of(make_second_range(*object), hasInfinity);
  return !std::isfinite(value.getAsNumber().value_or(0));
}

Expected<json::Value> oslo::parseJsonText(StringRef text) {
  text.consume_front("\xEF\xBB\xBF");
  if (!json::isUTF8(text) || text.contains('\0'))
    return createStringError("it is not UTF-8 text; save it as that");
  if (nestsTooDeep(text))
    return createStringError("it nests too deeply");
  Expected<json::Value> value = json::parse(text);
  if (!value)
    return createStringError("it is not JSON: " + toString(value.takeError()));
  if (hasInfinity(*value))
    return createStringError("it has a number that is too large to hold");
  return value;
}

/// Turns comments and trailing commas into spaces, so that positions in a
/// message still hold.
static void blankExtras(std::string &text) {
  size_t comma = std::string::npos;
  char last = '[';
  for (size_t at = 0; at < text.size(); ++at) {
    StringRef rest = StringRef(text).drop_front(at);
    size_t length =
        rest.starts_with("//") ? std::min(rest.find('\n'), rest.size()) : 0;
    if (size_t end =
            rest.starts_with("/*") ? rest.find("*/", 2) : StringRef::npos;
        end != StringRef::npos)
      length = end + 2;
    for (char &letter : MutableArrayRef(&text[at], length))
      letter = letter == '\n' ? letter : ' ';
    if (isSpace(text[at]))
      continue;
    if ((text[at] == '}' || text[at] == ']') && comma != std::string::npos)
      text[comma] = ' ';
    comma =
        text[at] == ',' && last != '[' && last != '{' ? at : std::string::npos;
    last = text[at];
    if (last == '"')
      for (++at; at < text.size() && text[at] != '"'; ++at)
        at += text[at] == '\\';
  }
}

Expected<json::Value> oslo::readHandwrittenJson(StringRef path) {
  constexpr size_t kMostBytes = 1 << 20;
  std::string bytes(kMostBytes + 1, 0);
  std::ifstream file(path.str(), std::ios::binary);
  file.read(bytes.data(), std::ssize(bytes));
  if (!file.eof() && !file)
    return createStringError("cannot read it: " +
                             StringRef(std::strerror(errno)).lower());
  bytes.resize(file.gcount());
  if (bytes.size() > kMostBytes)
    return createStringError("it is over 1 MiB, too large for such a file");
  std::string text = decodeText(bytes);
  blankExtras(text);
  return parseJsonText(text);
}
