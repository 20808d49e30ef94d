//===- GroupOption.cpp - One value of --group -----------------------------===//

#include "runtime/options/GroupOption.h"

#include "runtime/support/Suggestion.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

namespace oslo::runtime {

[[noreturn]] static void refuse(const std::string &pattern,
                                const std::string &why) {
  throw UsageError(
      concat("--group '", pattern, "' is no regular expression: ", why));
}

/// Refuses what `regcomp` would misread, or unroll without end.
static void checkPattern(const std::string &pattern) {
  constexpr double kMaxRepeats = 1000;
  double repeats = 1;
  for (size_t at = 0; at + 1 < pattern.size(); ++at) {
    if (pattern[at] == '{') {
      char *end = nullptr;
      double least = std::strtol(&pattern[at + 1], &end, 10);
      double most = *end == ',' ? std::strtol(end + 1, nullptr, 10) : 0;
      repeats *= std::max({least, most, 1.0});
    } else if (pattern[at] == '\\' &&
               std::isalnum(static_cast<unsigned char>(pattern[++at]))) {
      refuse(pattern, concat("POSIX has no \\", pattern[at],
                             "; list the characters, as in [a-z_0-9]"));
    }
  }
  if (repeats > kMaxRepeats)
    refuse(pattern, concat("its counts multiply to more than ", kMaxRepeats));
}

static std::shared_ptr<regex_t> compile(const std::string &pattern,
                                        const std::string &expression) {
  auto regex = std::make_unique<regex_t>();
  if (int code = ::regcomp(regex.get(), expression.c_str(),
                           REG_EXTENDED | REG_NOSUB)) {
    char why[128];
    ::regerror(code, regex.get(), why, sizeof(why));
    why[0] = static_cast<char>(std::tolower(why[0]));
    refuse(
        pattern,
        concat(why, pattern.starts_with('*') ? "; write .* for any text" : ""));
  }
  return {regex.release(), [](regex_t *done) {
            ::regfree(done);
            delete done;
          }};
}

GroupOption::GroupOption(FlagValue value) {
  constexpr std::string_view kForm =
      "a pattern, a colon, and lr, lr_scale or weight_decay, as in "
      "'bias:lr=1e-3,weight_decay=0'";
  size_t colon = value.text.rfind(':');
  if (colon == 0 || colon == value.text.npos)
    value.reject(kForm);
  pattern = value.text.substr(0, colon);
  for (size_t at = colon; at < value.text.size();) {
    std::string_view item = value.text.substr(at + 1);
    item = item.substr(0, item.find(','));
    at += 1 + item.size();
    std::string key(item.substr(0, item.find('=')));
    std::ranges::replace(key, '-', '_');
    std::optional<double> *setting = key == "lr"             ? &rate
                                     : key == "lr_scale"     ? &rateScale
                                     : key == "weight_decay" ? &weightDecay
                                                             : nullptr;
    constexpr std::string_view kKeys[] = {"lr", "lr_scale", "weight_decay"};
    if (auto nearest = setting ? std::nullopt : suggest(key, kKeys))
      throw UsageError(concat(value.flag, " has no setting ", key, *nearest));
    if (!setting || key.size() == item.size())
      value.reject(kForm);
    *setting =
        FlagValue{concat(key, " in ", value.flag), item.substr(key.size() + 1)}
            .real();
  }
  if (rate && rateScale)
    value.reject("lr or lr_scale, and not both");

  checkPattern(pattern);
  // Alone first, so that the parentheses around it cannot complete it.
  compile(pattern, pattern);
  // A pattern may spell out the dot at either end.
  compiled =
      compile(pattern,
              concat(pattern.starts_with("\\.") ? "" : "(^|[./])", "(", pattern,
                     ")", pattern.ends_with("\\.") ? "" : "($|[./])"));
}

bool GroupOption::matches(const std::string &name) const {
  return ::regexec(compiled.get(), name.c_str(), 0, nullptr, 0) == 0;
}

} // namespace oslo::runtime
