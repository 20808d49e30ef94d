//===- JsonPrinter.cpp - JSON for people to read and edit -----------------===//

#include "passes/plan/json/JsonPrinter.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/SaveAndRestore.h"

#include <charconv>
#include <cmath>

using namespace llvm;
using namespace oslo;

/// These come first in any object, and other keys follow by the alphabet.
constexpr StringLiteral kLeadingKeys =
    "version note name segment parameter pins values stage chunk kind agrees "
    "fits step_seconds mfu peak_bytes budget_bytes host_bytes "
    "host_budget_bytes least_budget_bytes least_host_budget_bytes "
    "needs_both_budgets advice summary forecast time layout dp tp pp cp ep "
    "microbatch "
    "microbatches schedule chunks zero sp remat splits placements stages";

/// A line break in a string is escaped, so this is found in no value.
constexpr StringLiteral kBeforeDetail = ",\n  \"detail\": ";
constexpr StringLiteral kEndOfObject = "\n}\n";

static size_t getKeyOrder(StringRef key) {
  static const StringMap<size_t> kOrder = [] {
    StringMap<size_t> order;
    for (StringRef leading : split(kLeadingKeys, ' '))
      order.try_emplace(leading, order.size());
    return order;
  }();
  auto found = kOrder.find(key);
  return found != kOrder.end() ? found->second
                               : kOrder.size() + (key == kDetail);
}

namespace {
class JsonPrinter {
public:
  /// On one line, unless that takes more than `room` characters and it is no
  /// list of numbers.
  void print(const json::Value &value, size_t room);

  std::string text;

private:
  /// The width of a field's value, and of a list's item, such as a placement.
  static constexpr size_t kFieldRoom = 80, kItemRoom = 180;
  static constexpr size_t kAnyRoom = SIZE_MAX;

  enum class Spacing : uint8_t { None, Spaces, Lines };

  void printScalar(const json::Value &value);
  /// Gives up once the text is longer than `limit`.
  void printAs(const json::Value &value, Spacing spacing, size_t limit);
  void printMember(const json::Value &value, Spacing spacing, size_t limit,
                   size_t room);
  void separate(Spacing spacing, bool isFirst);

  size_t depth = 0;
  /// Of the object whose `detail` is being printed, such as a run's plan.
  size_t detailDepth = 0;
};
} // namespace

void JsonPrinter::printScalar(const json::Value &value) {
  std::optional<double> number = value.getAsNumber();
  if (!number || value.getAsInteger() || !std::isfinite(*number)) {
    raw_string_ostream(text) << value;
    return;
  }
  // The fewest digits that read back as the same number.
  std::array<char, 32> digits;
  text.append(digits.data(),
              std::to_chars(digits.begin(), digits.end(), *number).ptr);
}

void JsonPrinter::separate(Spacing spacing, bool isFirst) {
  if (!isFirst)
    text += ',';
  if (spacing == Spacing::Lines)
    text.append("\n").append(2 * depth, ' ');
  else if (spacing == Spacing::Spaces && !isFirst)
    text += ' ';
}

void JsonPrinter::printMember(const json::Value &value, Spacing spacing,
                              size_t limit, size_t room) {
  if (spacing != Spacing::Lines)
    printAs(value, spacing, limit);
  else if (detailDepth && depth > detailDepth)
    printAs(value, Spacing::None, kAnyRoom);
  else
    print(value, room);
}

void JsonPrinter::printAs(const json::Value &value, Spacing spacing,
                          size_t limit) {
  const json::Array *array = value.getAsArray();
  const json::Object *object = value.getAsObject();
  if (!array && !object)
    return printScalar(value);

  text += array ? '[' : '{';
  ++depth;
  bool isFirst = true;
  if (array) {
    for (const json::Value &item : *array) {
      if (text.size() > limit)
        break;
      separate(spacing, std::exchange(isFirst, false));
      printMember(item, spacing, limit, kItemRoom);
    }
  } else {
    auto fields = to_vector(make_pointer_range(*object));
    std::ranges::sort(fields, {}, [](const auto *field) {
      return std::pair(getKeyOrder(field->first), StringRef(field->first));
    });
    for (const auto *field : fields) {
      if (text.size() > limit)
        break;
      separate(spacing, std::exchange(isFirst, false));
      printScalar(StringRef(field->first));
      text += spacing == Spacing::None ? ":" : ": ";
      bool opensDetail = !detailDepth && StringRef(field->first) == kDetail;
      SaveAndRestore scope(detailDepth, opensDetail ? depth : detailDepth);
      printMember(field->second, spacing, limit, kFieldRoom);
    }
  }
  --depth;
  if (!isFirst)
    separate(spacing, /*isFirst=*/true);
  text += array ? ']' : '}';
}

void JsonPrinter::print(const json::Value &value, size_t room) {
  size_t start = text.size();
  const json::Array *list = value.getAsArray();
  if (list && all_of(*list, [](const json::Value &item) {
        return item.getAsNumber() || item.getAsNull();
      }))
    return printAs(value, Spacing::Spaces, kAnyRoom);
  if (depth > 0 && !detailDepth) {
    printAs(value, Spacing::Spaces, start + room);
    if (text.size() <= start + room)
      return;
    text.resize(start);
  }
  printAs(value, Spacing::Lines, kAnyRoom);
}

std::string oslo::printJson(const json::Value &json) {
  JsonPrinter printer;
  printer.print(json, /*room=*/0);
  return std::move(printer.text += '\n');
}

/// Where `detail` begins, or else the brace that closes the object.
static size_t findDetail(StringRef printed) {
  return std::min(printed.find(kBeforeDetail),
                  printed.size() - kEndOfObject.size());
}

json::Object oslo::parseWithoutDetail(StringRef printed) {
  json::Value json = cantFail(
      json::parse((printed.take_front(findDetail(printed)) + "}").str()));
  return std::move(*json.getAsObject());
}

std::string oslo::withField(StringRef printed, StringRef key,
                            json::Value value) {
  json::Object fields = parseWithoutDetail(printed);
  fields[key] = std::move(value);
  std::string text = printJson(std::move(fields));
  text.resize(text.size() - kEndOfObject.size());
  return text.append(printed.drop_front(findDetail(printed)));
}
