//===- EntryPoints.cpp - Choosing what a run does -------------------------===//

#include "runtime/program/EntryPoints.h"

#include "runtime/support/Text.h"

#include <algorithm>

namespace oslo::program {

void keepEntryPoints(Program &program, const std::vector<EntryPoint> &wanted) {
  auto isWanted = [&](EntryPoint entry) {
    return std::ranges::find(wanted, entry) != wanted.end();
  };
  if (isWanted(EntryPoint::Train) && !program.trains)
    runtime::fail("this binary cannot train: it was planned without gradients "
                  "and optimizer state; make one with oslo build");
  if (!isWanted(EntryPoint::Train))
    for (Stage &stage : program.stages) {
      stage.step.body.clear();
      stage.arenaBytes = stage.hostPoolBytes = 0;
    }

  auto keep = [&](EntryPoint entry, const char *name,
                  const ForwardProgram &whole, ForwardStage Stage::*part) {
    if (isWanted(entry) && !whole.absence.empty())
      runtime::fail("this binary cannot ", name, ": ", whole.absence);
    for (Stage &stage : program.stages) {
      ForwardStage &own = stage.*part;
      if (!isWanted(entry))
        own = {};
      stage.arenaBytes = std::max(stage.arenaBytes, own.arenaBytes);
      stage.hostPoolBytes = std::max(stage.hostPoolBytes, own.hostPoolBytes);
    }
  };
  keep(EntryPoint::Evaluate, "evaluate", program.evaluate, &Stage::evaluate);
  keep(EntryPoint::Predict, "predict", program.predict, &Stage::predict);
}

std::vector<EntryPoint> listEntryPoints(const Program &program) {
  std::vector<EntryPoint> entries;
  if (program.trains)
    entries.push_back(EntryPoint::Train);
  if (program.evaluate.absence.empty())
    entries.push_back(EntryPoint::Evaluate);
  if (program.predict.absence.empty())
    entries.push_back(EntryPoint::Predict);
  return entries;
}

} // namespace oslo::program
