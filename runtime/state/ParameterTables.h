//===- ParameterTables.h - Telling the update its parameters ----*- C++ -*-===//

#ifndef OSLO_RUNTIME_STATE_PARAMETERTABLES_H
#define OSLO_RUNTIME_STATE_PARAMETERTABLES_H

#include "runtime/execute/Rank.h"
#include "runtime/optim/Groups.h"

namespace oslo::runtime {

/// Fills each `program::ParameterTable` of the rank. Once, before any step.
void fillTables(const Rank &rank, const ParameterGroups &groups);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_STATE_PARAMETERTABLES_H
