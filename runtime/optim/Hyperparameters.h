//===- Hyperparameters.h - An optimizer's flags and defaults ----*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIM_HYPERPARAMETERS_H
#define OSLO_RUNTIME_OPTIM_HYPERPARAMETERS_H

#include "runtime/options/OptimizerOptions.h"

namespace oslo::runtime {

/// The numbers whose defaults depend on the optimizer. Allocates nothing.
struct Hyperparameters {
  Hyperparameters(program::Optimizer kind, const OptimizerOptions &options);

  double beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8, weightDecay = 0;
  bool decouplesDecay = false, averagesGrads = false, correctsBias = false;
};

/// Sets what the update reads, but for the loss scale. `update` counts from 1,
/// and leaves out the steps that were skipped.
void setUpdateSettings(program::Settings &settings, program::Optimizer kind,
                       const OptimizerOptions &options, int64_t update,
                       double rate);

void setReal(program::Settings &settings, program::Setting setting,
             double value);

/// "adamw: betas 0.9,0.999, eps 1e-08, ..."
std::string describeOptimizer(const program::Program &program,
                              const OptimizerOptions &options);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIM_HYPERPARAMETERS_H
