//===- Optimizer.h - What a program's optimizer is called -------*- C++ -*-===//

#ifndef OSLO_RUNTIME_PROGRAM_OPTIMIZER_H
#define OSLO_RUNTIME_PROGRAM_OPTIMIZER_H

#include "runtime/program/Program.h"

#include <algorithm>

namespace oslo::program {

/// As `--optimizer` has them, in the order of `Optimizer`.
inline constexpr std::array<std::string_view, 7> kOptimizerNames{
    "sgd", "adamw", "adam", "rmsprop", "adagrad", "lamb", "novograd"};

inline std::string_view optimizerName(Optimizer optimizer) {
  return kOptimizerNames[static_cast<size_t>(optimizer)];
}

/// An option that a build fixes, since it takes a buffer of `state`.
struct OptimizerOption {
  std::string_view name, state;
};

inline constexpr OptimizerOption kMomentum{"momentum", "momentum_buffer"},
    kCentered{"centered", "grad_avg"}, kAmsgrad{"amsgrad", "max_exp_avg_sq"},
    kEma{"ema", "average"};

inline bool hasOption(const Program &program, OptimizerOption option) {
  return std::ranges::count(program.stateNames, option.state) > 0;
}

/// The value of `--optimizer` that built it, such as "sgd+momentum".
inline std::string spellOptimizer(const Program &program) {
  std::string text(optimizerName(program.optimizer));
  for (OptimizerOption option : {kMomentum, kCentered, kAmsgrad, kEma})
    if (hasOption(program, option))
      text.append("+").append(option.name);
  return text;
}

} // namespace oslo::program

#endif // OSLO_RUNTIME_PROGRAM_OPTIMIZER_H
