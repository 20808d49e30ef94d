//===- Rollout.h - Models that feed on their own output ---------*- C++ -*-===//

#ifndef OSLO_RUNTIME_INFERENCE_ROLLOUT_H
#define OSLO_RUNTIME_INFERENCE_ROLLOUT_H

#include "runtime/inference/Predictor.h"
#include "runtime/options/InferenceOptions.h"
#include "runtime/support/Text.h"

namespace oslo::runtime {

/// Replaces inputs by outputs. Gives those in `wanted`, and all that are fed.
std::unique_ptr<Prediction> makeRollout(const program::Program &program,
                                        const PredictOptions &options,
                                        std::vector<uint32_t> wanted);

/// Extends each row by the likeliest token, of the output `tokens`.
std::unique_ptr<Prediction> makeGeneration(const program::Program &program,
                                           const PredictOptions &options,
                                           uint32_t tokens);

/// The index of what `flag` names. Throws `UsageError`, with the choices.
template <typename Tensor>
uint32_t findByName(const std::vector<Tensor> &tensors, const std::string &name,
                    std::string_view flag, std::string_view kind) {
  std::string names;
  for (uint32_t index = 0; index < tensors.size(); ++index) {
    if (tensors[index].name == name)
      return index;
    names += concat(index == 0 ? "'" : ", '", tensors[index].name, "'");
  }
  throw UsageError(concat(flag, " names the ", kind, " '", name,
                          "', but the model predicts with the ", kind, "s ",
                          names));
}

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_INFERENCE_ROLLOUT_H
