//===- Hyperparameters.cpp - An optimizer's flags and defaults ------------===//

#include "runtime/optim/Hyperparameters.h"

#include "runtime/support/Text.h"

#include <bit>
#include <cmath>

namespace oslo::runtime {

using namespace program;
using enum Optimizer;

// The defaults are those of torch.optim, and of timm's Lamb and NvNovoGrad.
Hyperparameters::Hyperparameters(Optimizer kind,
                                 const OptimizerOptions &options) {
  bool isAdam = kind == AdamW || kind == Adam || kind == Lamb;
  if (kind == AdamW || kind == Lamb)
    weightDecay = 0.01;
  if (kind == RmsProp)
    beta2 = 0.99;
  if (kind == Adagrad)
    epsilon = 1e-10;
  if (kind == Lamb)
    epsilon = 1e-6;
  if (kind == NovoGrad) {
    beta1 = 0.95;
    beta2 = 0.98;
  }
  if (options.rootEpsilon || options.hatEpsilon)
    epsilon = 0;
  beta1 = options.beta1.value_or(beta1);
  beta2 = options.beta2.value_or(beta2);
  epsilon = options.epsilon.value_or(epsilon);
  weightDecay = options.weightDecay.value_or(weightDecay);
  decouplesDecay = kind == AdamW || options.decouplesDecay;
  averagesGrads = options.averagesGrads.value_or(isAdam);
  correctsBias = isAdam && options.correctsBias;
}

void setReal(Settings &settings, Setting setting, double value) {
  settings[static_cast<size_t>(setting)] =
      std::bit_cast<uint32_t>(static_cast<float>(value));
}

void setUpdateSettings(Settings &settings, Optimizer kind,
                       const OptimizerOptions &options, int64_t update,
                       double rate) {
  using enum Setting;
  auto set = [&](Setting setting, double value) {
    setReal(settings, setting, value);
  };
  Hyperparameters own(kind, options);
  bool isFirst = update == 1;
  set(LearningRate,
      rate / (1 + static_cast<double>(update - 1) * options.rateDecay));
  set(WeightDecay, own.decouplesDecay);
  set(L2Penalty, !own.decouplesDecay);
  set(ClipNorm, options.clipNorm > 0 ? options.clipNorm : INFINITY);

  set(Beta1, own.beta1);
  // Adagrad sums what others average.
  set(Beta2, kind == Adagrad ? 1 : own.beta2);
  // SGD's momentum starts as the first gradient.
  double dampening = isFirst || own.beta1 == 0 ? 0 : options.dampening;
  set(Share1, 1 - (own.averagesGrads ? own.beta1 : dampening));
  set(Share2, kind == Adagrad ? 1 : 1 - own.beta2);
  auto getCorrection = [&](double beta) {
    return own.correctsBias ? 1 - std::pow(beta, update) : 1;
  };
  set(BiasCorrection1, getCorrection(own.beta1));
  set(BiasCorrection2, getCorrection(own.beta2));
  set(Epsilon, own.epsilon + options.hatEpsilon.value_or(0) /
                                 std::sqrt(getCorrection(own.beta2)));
  set(RootEpsilon, options.rootEpsilon.value_or(0));

  set(Nesterov, options.nesterov);
  set(InitialSum, isFirst ? options.initialSum : 0);
  set(TrustLimit, options.clipsTrust ? 1 : INFINITY);
  set(AlwaysAdapt, options.alwaysAdapts);
  set(AverageShare, update <= options.emaStart ? 1 : 1 - options.emaDecay);
}

std::string describeOptimizer(const Program &program,
                              const OptimizerOptions &options) {
  Optimizer kind = program.optimizer;
  Hyperparameters own(kind, options);
  std::string text = spellOptimizer(program) + ":";
  auto add = [&](bool isShown, const auto &...parts) {
    if (isShown)
      text += concat(text.ends_with(':') ? " " : ", ", parts...);
  };
  add(hasOption(program, kMomentum), "momentum ", own.beta1);
  add(options.dampening > 0, "dampening ", options.dampening);
  add(options.nesterov, "nesterov");
  add(kind == RmsProp, "alpha ", own.beta2);
  add(kind != Sgd && kind != RmsProp && kind != Adagrad, "betas ", own.beta1,
      ",", own.beta2);
  add(kind != Sgd && own.epsilon > 0, "eps ", own.epsilon);
  add(options.rootEpsilon > 0.0, "eps-root ", options.rootEpsilon.value_or(0));
  add(options.hatEpsilon > 0.0, "eps-hat ", options.hatEpsilon.value_or(0));
  add(true, options.decouplesDecay ? "decoupled " : "", "weight decay ",
      own.weightDecay);
  add(options.clipNorm > 0, "clip ", options.clipNorm);
  add(hasOption(program, kEma), "ema decay ", options.emaDecay);
  return text;
}

} // namespace oslo::runtime
