//===- IrLimits.cpp - How large a text of IR may be -----------------------===//

#include "tools/support/IrLimits.h"

#include "runtime/support/Limits.h"
#include "runtime/support/Text.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using oslo::runtime::checkDepth;
using oslo::runtime::fail;

static constexpr int64_t kMaxOps = 1'000'000;
static constexpr size_t kMaxAffineBytes = 2000;

namespace {
/// An alias brings the depth of its definition to wherever it is used.
struct AliasDepths {
  void visit(size_t at, int depth) {
    char letter = text[at];
    if (letter == '#' || letter == '!') {
      StringRef name = text.slice(
          at, std::min(text.find_if_not(isInName, at + 1), text.size()));
      if (depth == 0 &&
          text.substr(at + name.size()).ltrim().starts_with('=')) {
        finish();
        defined = name;
      } else {
        // The result of a function type stands in no bracket.
        reach(std::max(depth, 1) + depths.lookup(name));
      }
    } else if (depth == 0 && isVerticalSpace(letter) && last != '=') {
      finish();
    }
    deepest = std::max(deepest, depth);
    last = isSpace(letter) ? last : letter;
  }

  static bool isInName(char letter) {
    return isAlnum(letter) || StringRef("$._-").contains(letter);
  }
  static bool isVerticalSpace(char letter) {
    return letter == '\n' || letter == '\r';
  }

  void reach(int depth) {
    checkDepth(depth, subject);
    deepest = std::max(deepest, depth);
  }

  void finish() {
    if (!defined.empty())
      depths[defined] = deepest;
    defined = {};
    deepest = 0;
  }

  StringRef text, subject;
  DenseMap<StringRef, int> depths{};
  StringRef defined = {};
  int deepest = 0;
  char last = 0;
};

/// An affine expression nests by its operators, with no brackets.
struct AffineLengths {
  void visit(size_t at) {
    char letter = text[at];
    if (!bytes) {
      bytes = letter == 'a' && opens(text.substr(at));
      return;
    }
    // A set's `>=` stands in parentheses.
    parentheses += int(letter == '(') - int(letter == ')');
    if (letter == '>' && parentheses <= 0)
      bytes = parentheses = 0;
    else if (++bytes > kMaxAffineBytes)
      fail(subject.str(), " has an affine map or set of more than ",
           kMaxAffineBytes, " bytes; Oslo's ops take none");
  }

  /// A name that merely holds the keyword does not.
  static bool opens(StringRef rest) {
    if (!rest.consume_front("affine_map") && !rest.consume_front("affine_set"))
      return false;
    return rest.ltrim().starts_with('<') || rest.ltrim().starts_with("//");
  }

  StringRef text, subject;
  size_t bytes = 0;
  int parentheses = 0;
};
} // namespace

/// MLIR's parser makes room for all results up to the one that `%name#N` uses.
static void checkResultNumbers(std::string_view text,
                               std::string_view subject) {
  constexpr size_t kMaxDigits = 6;
  for (size_t at = 0; (at = text.find('%', at)) != text.npos;) {
    at = std::min(text.find_first_of("#%, \n", at + 1), text.size());
    std::string_view number = text.substr(at, kMaxDigits + 2);
    if (number.starts_with('#') && number.size() == kMaxDigits + 2 &&
        number.find_first_not_of("0123456789", 1) == text.npos)
      fail(subject, " uses a result whose number has more than ", kMaxDigits,
           " digits; no op has so many");
  }
}

void oslo::checkIrLimits(std::string_view text, std::string_view subject) {
  runtime::checkTextSize(text.size(), subject);
  AliasDepths aliases{text, subject};
  AffineLengths maps{text, subject};
  runtime::walkBrackets(text, subject, [&](size_t at, int depth) {
    aliases.visit(at, depth);
    maps.visit(at);
  });
  checkResultNumbers(text, subject);
  // As IR is printed, an op with results starts a line with their name.
  int64_t ops = 0;
  for (size_t at = 0; (at = text.find_first_not_of(" \t\r\n", at)) != text.npos;
       at = text.find('\n', at))
    if (text[at] == '%' && ++ops > kMaxOps)
      fail(subject, " has more than ", kMaxOps,
           " ops; write its repeated ops as one op on a larger tensor");
}
