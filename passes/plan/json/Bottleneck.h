//===- Bottleneck.h - What limits a plan ------------------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_JSON_BOTTLENECK_H
#define OSLO_PASSES_PLAN_JSON_BOTTLENECK_H

#include "passes/plan/text/JsonReader.h"

namespace oslo {

struct Pins;

/// A sentence on what limits the plan, and one on the levers that bear on it.
std::string describeBottleneck(const JsonReader &plan, const Pins &pins);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_JSON_BOTTLENECK_H
