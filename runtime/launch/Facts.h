//===- Facts.h - What all ranks of a run must share -------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_LAUNCH_FACTS_H
#define OSLO_RUNTIME_LAUNCH_FACTS_H

#include <map>
#include <string>

namespace oslo::runtime {

/// Values by name. A message shows one as "ranks 0-3 have NAME VALUE".
using Facts = std::map<std::string, std::string>;

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LAUNCH_FACTS_H
