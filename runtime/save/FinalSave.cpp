//===- FinalSave.cpp - What a run leaves when it ends ---------------------===//

#include "runtime/save/FinalSave.h"

#include "runtime/execute/Together.h"
#include "runtime/save/Output.h"
#include "runtime/save/Save.h"

#include <algorithm>
#include <iostream>

namespace oslo::runtime {

using namespace program;
namespace fs = std::filesystem;

/// Beside an adapter, the model is saved only if no file holds it as it is now.
static bool savesModel(const Program &program, const StartingState &start) {
  return !trainsAdapter(program) || start.given.model.empty() ||
         std::ranges::any_of(
             program.parameters, [](const Parameter &parameter) {
               return parameter.origins ||
                      (parameter.role == ParameterRole::Buffer &&
                       isInFiles(parameter));
             });
}

/// With the `state` of trained parameters in place of their weights, if any.
static void saveFolder(const Rank &rank, const StartingState &start,
                       const fs::path &folder, std::optional<size_t> state) {
  const Program &program = rank.program;
  bool hasAdapter = trainsAdapter(program);
  std::vector<SavedTensor> model, adapter;
  for (uint32_t index = 0; index < program.parameters.size(); ++index) {
    const ParameterSource &source = start.parameters[index];
    bool isTrained = program.parameters[index].role == ParameterRole::Trained;
    for (const std::string &name : source.names)
      (hasAdapter && isTrained ? adapter : model)
          .push_back(
              {name, index, isTrained ? state : std::nullopt, source.weights});
  }
  for (const auto &[name, tensor] : start.carried)
    model.push_back({name, 0, std::nullopt, tensor});

  if (hasAdapter)
    saveTensors(rank, adapter, folder / kAdapterFile);
  if (savesModel(program, start))
    saveModel(rank, model, folder);
  runTogether(rank, [&] {
    if (!rank.isLeader())
      return;
    // Readers would apply what an earlier run left to the new weights.
    if (!hasAdapter)
      removeAdapter(folder);
    if (!savesModel(program, start) && !areWeightsOf(start.given.model, folder))
      removeModel(folder);
    writeFiles(folder, start.files);
  });
}

void saveOutput(const Rank &rank, const StartingState &start,
                const fs::path &out) {
  const Program &program = rank.program;
  saveFolder(rank, start, out, std::nullopt);
  std::optional<size_t> average = findAverage(program);
  if (average)
    saveFolder(rank, start, out / kAverageFolder, average);
  else
    runTogether(rank, [&] {
      if (rank.isLeader())
        setOldAverageAside(out);
    });
  if (rank.isLeader())
    std::cout << "saved the "
              << (!trainsAdapter(program)      ? "model"
                  : savesModel(program, start) ? "model and its adapter"
                                               : "adapter")
              << " in " << out.string()
              << (average ? ", and its moving average in " +
                                (out / kAverageFolder).string()
                          : "")
              << std::endl;
}

} // namespace oslo::runtime
