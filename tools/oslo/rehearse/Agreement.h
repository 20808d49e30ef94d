//===- Agreement.h - How far two runs are apart -----------------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_REHEARSE_AGREEMENT_H
#define OSLO_TOOLS_OSLO_REHEARSE_AGREEMENT_H

#include "llvm/Support/Error.h"

#include <filesystem>
#include <vector>

namespace oslo::rehearse {

/// What a run wrote.
struct Run {
  /// `start` has the weights that it began with.
  static llvm::Expected<Run> read(const std::filesystem::path &start,
                                  const std::filesystem::path &out);

  std::filesystem::path start, out;
  /// Of each step. A norm is NaN if its step was skipped.
  std::vector<double> losses, norms;
};

struct Distance {
  /// Infinite if only one side has a number.
  double relative = 0;
  /// The step or the tensor.
  std::string where;
};

using Distances = std::vector<Distance>;

/// One for each step.
Distances compareSteps(const std::vector<double> &found,
                       const std::vector<double> &wanted);

/// For each tensor, in what training changed. A change below `floor` times the
/// usual one counts as that much, since some gradients are rounding alone.
llvm::Expected<Distances> compareWeights(const Run &found, const Run &wanted,
                                         double floor);

/// For each tensor, in the running mean of its gradients, or of their squares,
/// that the optimizer left in the checkpoint. `floor` is as above.
llvm::Expected<Distances> compareGradients(const Run &found, const Run &wanted,
                                           double floor);

/// Copies the folder `from`, and moves each weight by up to `share` of itself.
llvm::Error nudgeWeights(const std::filesystem::path &from,
                         const std::filesystem::path &to, double share);

} // namespace oslo::rehearse

#endif // OSLO_TOOLS_OSLO_REHEARSE_AGREEMENT_H
