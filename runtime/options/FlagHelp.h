//===- FlagHelp.h - One flag's lines in a help ------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIONS_FLAGHELP_H
#define OSLO_RUNTIME_OPTIONS_FLAGHELP_H

#include <string>
#include <string_view>

namespace oslo::runtime {

/// The flag, and beside it the lines of `help`; nothing if there are none. A
/// flag that is wider than `labelWidth` has a line to itself.
std::string describeFlag(std::string_view name, std::string_view valueName,
                         std::string_view help, size_t labelWidth);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIONS_FLAGHELP_H
