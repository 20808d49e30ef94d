//===- FinalSave.cpp - What a run leaves when it ends ---------------------===//

#include "runtime/train/FinalSave.h"

#include "runtime/train/Adapter.h"

#include <algorithm>
#include <iostream>

namespace oslo::runtime {

using namespace program;

std::vector<SavedTensor> weightsToSave(const Program &program,
                                       const StartingState &start) {
  std::vector<SavedTensor> weights;
  for (uint32_t parameter = 0; parameter < program.parameters.size();
       ++parameter) {
    const ParameterSource &source = start.parameters[parameter];
    bool isFrozen = program.parameters[parameter].role == ParameterRole::Frozen;
    if (firstSlot(program, parameter))
      for (const std::string &name : source.names)
        weights.push_back({name, parameter, std::nullopt,
                           isFrozen ? source.weights : std::nullopt});
  }
  for (const auto &[name, tensor] : start.carried)
    weights.push_back({name, 0, std::nullopt, tensor});
  return weights;
}

static bool liesIn(const std::filesystem::path &weights,
                   const std::filesystem::path &folder) {
  std::error_code ignored;
  return equivalent(weights, folder, ignored) ||
         (!is_directory(weights, ignored) &&
          equivalent(absolute(weights).parent_path(), folder, ignored));
}

void saveOutput(const Rank &rank, const Job &job,
                std::vector<SavedTensor> weights) {
  const Program &program = rank.program;
  const std::filesystem::path &out = job.options.saving.out;
  bool hasAdapter = trainsAdapter(program);
  if (hasAdapter)
    saveAdapter(rank, weights, out);
  else if (rank.isLeader())
    removeAdapter(out);
  bool savesModel =
      !hasAdapter || job.weights.model.empty() ||
      std::ranges::any_of(program.parameters, [](const Parameter &parameter) {
        return parameter.origins || (parameter.role == ParameterRole::Buffer &&
                                     isInFiles(parameter));
      });
  if (savesModel)
    saveModel(rank, weights, out);
  else if (rank.isLeader() && !liesIn(job.weights.model, out))
    removeModel(out);
  saveFiles(rank, out);
  if (rank.isLeader())
    std::cout << "saved the "
              << (!hasAdapter  ? "model"
                  : savesModel ? "model and its adapter"
                               : "adapter")
              << " in " << out.string() << std::endl;
}

} // namespace oslo::runtime
