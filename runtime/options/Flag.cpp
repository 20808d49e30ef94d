//===- Flag.cpp - The flags of a planned binary ---------------------------===//

#include "runtime/options/Flag.h"

#include "runtime/options/Config.h"
#include "runtime/options/FlagHelp.h"
#include "runtime/support/Size.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <limits>

namespace oslo::runtime {

void FlagValue::reject(std::string_view wanted) const {
  throw UsageError(concat(flag, " needs ", wanted, ", but got '", text, "'"));
}

int64_t FlagValue::integer(int64_t least) const {
  auto number = parseNumber<int64_t>(text);
  if (!number || *number < least)
    reject(concat("a whole number of ", least, " or more"));
  return *number;
}

double FlagValue::real(double least) const {
  auto number = parseNumber<double>(text);
  if (!number ||
      !(*number >= least && *number <= std::numeric_limits<float>::max()))
    reject(concat("a finite number of ", least, " or more"));
  return *number;
}

double FlagValue::fraction() const {
  auto number = parseNumber<double>(text);
  if (!number || !(*number >= 0 && *number <= 1))
    reject("a number from 0 to 1");
  return *number;
}

double FlagValue::seconds() const {
  constexpr std::string_view kUnits = "smhd";
  constexpr double kSeconds[] = {1, 60, 3600, 86400};
  // Ten years, which a clock of nanoseconds can still add to the present.
  constexpr double kLongest = 3650 * 86400.0;
  size_t unit = text.empty() ? kUnits.npos : kUnits.find(text.back());
  bool hasUnit = unit != kUnits.npos;
  double total =
      parseNumber<double>(text.substr(0, text.size() - hasUnit)).value_or(0) *
      kSeconds[hasUnit ? unit : 0];
  if (!(total > 0 && total <= kLongest))
    reject("a time such as 90s, 15m, 1.5h or 2d");
  return total;
}

uint64_t FlagValue::bytes() const {
  std::optional<int64_t> size = parseSize(text);
  // Whoever writes a bare number here hardly means bytes.
  if (!size || parseNumber<double>(text))
    reject("a size such as 512MiB or 5GB");
  return *size;
}

std::filesystem::path FlagValue::path() const {
  if (text.empty())
    reject("a path");
  return text;
}

size_t FlagValue::choice(std::initializer_list<std::string_view> names) const {
  std::string wanted;
  for (const std::string_view &name : names) {
    size_t index = &name - names.begin();
    if (name == text)
      return index;
    wanted += concat(index == 0                 ? ""
                     : index + 1 < names.size() ? ", "
                                                : " or ",
                     name);
  }
  reject(wanted);
}

const Flag *findFlag(std::span<const FlagGroup> groups, std::string_view name) {
  for (const FlagGroup &group : groups)
    if (auto flag = std::ranges::find(group.flags, name, &Flag::name);
        flag != group.flags.end())
      return &*flag;
  return nullptr;
}

std::vector<std::string> parseFlags(std::string_view command,
                                    std::span<const FlagGroup> groups,
                                    std::span<const std::string> typed) {
  ConfigReader reader{.sections = {command}};
  for (const FlagGroup &group : groups)
    for (const Flag &flag : group.flags)
      (flag.valueName.empty() ? reader.switches : reader.flags)
          .push_back(flag.name);
  std::vector<std::string> words = reader.expand(typed), stored;

  for (size_t i = 0; i < words.size(); ++i) {
    std::string_view word = words[i];
    size_t equals = word.find('=');
    std::string_view name = word.substr(0, equals);
    const Flag *flag = findFlag(groups, name);
    if (!flag)
      throw UsageError(concat("'", word, "' is not a flag of ", command,
                              reader.suggest(name).value_or("; see --help")));
    FlagValue value{flag->name, {}};
    if (equals != std::string_view::npos) {
      value.text = word.substr(equals + 1);
      if (flag->valueName.empty())
        value.reject("no value");
    } else if (!flag->valueName.empty()) {
      if (++i == words.size() || words[i].starts_with("--"))
        throw UsageError(concat(flag->name, " needs a value: ", flag->name, " ",
                                flag->valueName));
      value.text = words[i];
    }
    flag->store(value);
    stored.push_back(
        concat(name, flag->valueName.empty() ? "" : "=", value.text));
  }
  for (const FlagGroup &group : groups)
    if (group.check)
      group.check();
  return stored;
}

std::string describeFlags(std::span<const FlagGroup> groups) {
  std::string help;
  for (const FlagGroup &group : groups) {
    std::string lines;
    for (const Flag &flag : group.flags)
      lines +=
          describeFlag(flag.name, flag.valueName, flag.help, /*labelWidth=*/23);
    if (!lines.empty())
      help += concat(help.empty() ? "" : "\n", group.title, ":\n", lines);
  }
  return help;
}

} // namespace oslo::runtime
