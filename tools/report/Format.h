//===- Format.h - Numbers, bars and tables for a terminal -------*- C++ -*-===//

#ifndef OSLO_TOOLS_REPORT_FORMAT_H
#define OSLO_TOOLS_REPORT_FORMAT_H

#include "passes/plan/json/Numbers.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/JSON.h"

#include <string>
#include <vector>

namespace oslo::report {

/// "CPU rank", "h100 GPU".
std::string nameDevice(llvm::StringRef target, llvm::StringRef cluster);

/// The values are ANSI's.
enum class Style {
  Bold = 1,
  Dim = 2,
  Red = 31,
  Green,
  Yellow,
  Blue,
  Magenta,
  Cyan,
};

/// With U+FFFD for each byte that is not UTF-8, and for each character that
/// could steer a terminal. Lines stay apart only if `keepsLines`.
std::string makePrintable(llvm::StringRef text, bool keepsLines = false);
/// Every string in `json`. Only those under `text` or `command` keep their
/// lines.
void makeStringsPrintable(llvm::json::Value &json);

/// With an ellipsis in place of what is beyond `columns`. `text` has no styles.
std::string shorten(llvm::StringRef text, size_t columns);

std::string paint(Style style, llvm::StringRef text);
std::string removeStyles(llvm::StringRef text);

/// After an empty line.
std::string drawHeading(llvm::StringRef title, const std::string &note = "");

struct BarPart {
  /// Of the whole bar.
  double fraction;
  llvm::StringRef glyph;
  Style style;
};

/// `parts` end to end, and dots for what they leave of `width` columns.
std::string drawBar(llvm::ArrayRef<BarPart> parts, int width);

using Row = std::vector<std::string>;

/// Indented lines of cells in columns. `alignments` has an 'l' or an 'r' for
/// each column.
std::string drawTable(llvm::ArrayRef<Row> rows, llvm::StringRef alignments);

/// Indented lines of at most 80 columns, where words allow.
std::string drawParagraph(llvm::StringRef text, llvm::StringRef bullet = "");

} // namespace oslo::report

#endif // OSLO_TOOLS_REPORT_FORMAT_H
