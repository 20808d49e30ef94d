//===- Format.cpp - Numbers, bars and tables for a terminal ---------------===//

#include "tools/report/Format.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Unicode.h"

using namespace llvm;

namespace oslo::report {

static constexpr StringLiteral kIndent = "  ";
static constexpr size_t kColumns = 80;

std::string nameDevice(StringRef target, StringRef cluster) {
  return target == "cpu" ? "CPU rank" : cluster.str() + " GPU";
}

/// Takes it from the front of `text`, which is UTF-8.
static StringRef takeCharacter(StringRef &text) {
  StringRef character = text.take_front(getNumBytesForUTF8(text.front()));
  text = text.drop_front(character.size());
  return character;
}

std::string makePrintable(StringRef text, bool keepsLines) {
  std::string valid = json::isUTF8(text) ? text.str() : json::fixUTF8(text);
  std::string printable;
  for (text = valid; !text.empty();) {
    StringRef character = takeCharacter(text);
    bool isKept = sys::unicode::columnWidthUTF8(character) >= 0 ||
                  (keepsLines && character == "\n");
    printable += isKept ? character : "\uFFFD";
  }
  return printable;
}

static void makeStringsPrintable(json::Value &json, StringRef key) {
  if (std::optional<StringRef> text = json.getAsString())
    json = makePrintable(*text, key == "text" || key == "command");
  else if (json::Array *array = json.getAsArray())
    for (json::Value &item : *array)
      makeStringsPrintable(item, key);
  else if (json::Object *object = json.getAsObject())
    for (auto &[name, value] : *object)
      makeStringsPrintable(value, name);
}

void makeStringsPrintable(json::Value &json) { makeStringsPrintable(json, ""); }

std::string paint(Style style, StringRef text) {
  if (text.empty())
    return "";
  return formatv("\033[{0}m{1}\033[0m", static_cast<int>(style), text);
}

std::string removeStyles(StringRef text) {
  std::string plain;
  while (!text.empty()) {
    auto [before, escape] = text.split('\033');
    plain += before;
    text = escape.split('m').second;
  }
  return plain;
}

static size_t getWidth(StringRef text) {
  std::string plain = removeStyles(text);
  int columns = sys::unicode::columnWidthUTF8(plain);
  return columns < 0 ? plain.size() : columns;
}

std::string shorten(StringRef text, size_t columns) {
  if (getWidth(text) <= columns)
    return text.str();
  std::string front;
  for (size_t width = 0;;) {
    StringRef character = takeCharacter(text);
    if ((width += getWidth(character)) >= columns)
      return front + "…";
    front += character;
  }
}

std::string drawHeading(StringRef title, const std::string &note) {
  return "\n" + paint(Style::Bold, title) +
         (note.empty() ? "" : " " + paint(Style::Dim, "(" + note + ")")) + "\n";
}

std::string drawBar(ArrayRef<BarPart> parts, int width) {
  std::string bar;
  int drawn = 0;
  auto drawUpTo = [&](double fraction, StringRef glyph, Style style) {
    std::string run;
    for (; drawn < width && drawn + 0.5 <= fraction * width; ++drawn)
      run += glyph;
    bar += paint(style, run);
  };
  double end = 0;
  for (const BarPart &part : parts)
    drawUpTo(end += part.fraction, part.glyph, part.style);
  drawUpTo(1, "·", Style::Dim);
  return bar;
}

std::string drawTable(ArrayRef<Row> rows, StringRef alignments) {
  std::vector<size_t> widths(alignments.size());
  for (const Row &row : rows)
    for (auto [cell, width] : zip(row, widths))
      width = std::max(width, getWidth(cell));
  std::string table;
  for (const Row &row : rows) {
    std::string line;
    for (auto [cell, width, alignment] : zip(row, widths, alignments)) {
      if (width == 0)
        continue;
      std::string padding(width - getWidth(cell), ' ');
      line +=
          kIndent.str() + (alignment == 'r' ? padding + cell : cell + padding);
    }
    table += StringRef(line).rtrim().str() + "\n";
  }
  return table;
}

/// A number stays with its unit.
static SmallVector<StringRef> splitWords(StringRef text) {
  SmallVector<StringRef> words;
  for (StringRef word : split(text, ' ')) {
    bool isUnit =
        is_contained({"µs", "ms", "s", "B", "KiB", "MiB", "GiB", "TiB"},
                     word.take_until(isPunct));
    if (isUnit && !words.empty())
      words.back() =
          StringRef(words.back().data(), word.end() - words.back().data());
    else
      words.push_back(word);
  }
  return words;
}

std::string drawParagraph(StringRef text, StringRef bullet) {
  std::string margin = (kIndent + bullet).str();
  std::string lines = margin;
  size_t column = getWidth(margin);
  StringRef separator;
  for (StringRef word : splitWords(text)) {
    if (!separator.empty() && column + 1 + getWidth(word) > kColumns) {
      column = getWidth(margin);
      lines += "\n" + std::string(column, ' ');
      separator = "";
    }
    lines += (separator + word).str();
    column += separator.size() + getWidth(word);
    separator = " ";
  }
  return lines + "\n";
}

} // namespace oslo::report
