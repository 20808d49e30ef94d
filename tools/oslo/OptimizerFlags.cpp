//===- OptimizerFlags.cpp - Planning for the flags of a run ---------------===//

#include "tools/oslo/OptimizerFlags.h"

#include "dialects/oslo/Optimizer.h"
#include "runtime/options/FitOptions.h"
#include "tools/support/Messages.h"

using namespace llvm;
using namespace oslo;

Error oslo::followFitFlags(PlanFlags &planning,
                           ArrayRef<std::string> fitWords) {
  if (!planning.planFile.empty())
    return Error::success();
  std::string given = planning.optimizer.empty()
                          ? stringifyOptimizer(Optimizer())
                          : planning.optimizer;
  Expected<Optimizer> optimizer = readOptimizer(given);
  if (!optimizer)
    return optimizer.takeError();
  std::string wanted;
  if (Error error = catchRuntimeError([&] {
        runtime::OptimizerOptions options =
            runtime::parseFitOptions(fitWords).optimizer;
        options.checkFor(static_cast<program::Optimizer>(optimizer->kind));
        wanted = options.addOptions(given);
      }))
    return wrongUsage(toString(std::move(error)));
  if (wanted == given)
    return Error::success();
  // The plan records the command that makes it again.
  erase_if(planning.words,
           [](StringRef word) { return word.starts_with("--optimizer="); });
  planning.words.push_back("--optimizer=" + wanted);
  planning.optimizer = wanted;
  return Error::success();
}
