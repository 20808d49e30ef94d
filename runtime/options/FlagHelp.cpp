//===- FlagHelp.cpp - One flag's lines in a help --------------------------===//

#include "runtime/options/FlagHelp.h"

#include <sstream>
#include <utility>

std::string oslo::runtime::describeFlag(std::string_view name,
                                        std::string_view valueName,
                                        std::string_view help,
                                        size_t labelWidth) {
  std::string label(name), lines;
  if (!valueName.empty())
    label.append(" ").append(valueName);
  std::istringstream text{std::string(help)};
  for (std::string line; std::getline(text, line); label.clear()) {
    if (label.size() > labelWidth)
      lines.append("  ").append(std::exchange(label, "")).append("\n");
    label.resize(labelWidth, ' ');
    lines.append("  ").append(label).append(" ").append(line).append("\n");
  }
  return lines;
}
