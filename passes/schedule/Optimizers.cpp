//===- Optimizers.cpp - The formulas of the update ------------------------===//

#include "passes/schedule/Optimizers.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace oslo;

static Scalar isOn(ScalarBuilder &s, Setting setting) {
  return s.f32(0) < s.setting(setting);
}

static Scalar isFinite(Scalar squaredNorm) {
  return squaredNorm < squaredNorm.like(INFINITY);
}

namespace {
/// Each optimizer gives a direction, and fills `state` in order as it goes.
class Formulas {
public:
  Formulas(TensorBuilder &b, Optimizer optimizer, const UpdateOperands &given)
      : b(b), optimizer(optimizer), given(given) {}

  SmallVector<Value> update();
  SmallVector<Value> getNormed();

private:
  /// On scalars, values of rows and values of elements.
  Value map(ValueRange inputs, TensorBuilder::MapBody body);

  Value getOld() { return given.elements[2 + state.size()]; }
  Value getWeights() { return given.elements[1]; }

  Value clip();
  Value unlessSkipped(Setting setting, double otherwise);
  Value getRates();
  Value shrink();
  Value penalize(Value direction, Value weights);
  Value getSpread(Value moment);
  Value blend(Value old, Setting beta, Value now, Setting share);
  Value addMomentum(Value now);
  Value addSquare(Value grads);
  Value multiply(Value lhs, Value rhs);
  Value divide(Value lhs, Value rhs);

  Value sgd(Value grads);
  /// Still without the correction of the first moment.
  Value adam(Value grads);
  Value correctFirstMoment(Value factor);
  Value rmsProp(Value grads);
  Value adagrad(Value grads);
  Value getTrustRatios();
  Value getDirection(Value shrunk);

  TensorBuilder &b;
  Optimizer optimizer;
  const UpdateOperands &given;
  SmallVector<Value> state;
};
} // namespace

Value Formulas::map(ValueRange inputs, TensorBuilder::MapBody body) {
  SmallVector<StringRef> terms;
  for (Value input : inputs)
    terms.push_back(StringRef("rc").take_front(getTensorType(input).getRank()));
  return b.map(Indices::join(terms, std::ranges::max(terms)), inputs, body);
}

/// As torch.nn.utils.clip_grad_norm_ does.
Value Formulas::clip() {
  return map({given.elements[0], given.squaredNorm}, [](ScalarBuilder &s) {
    Scalar norm = s[1].apply<math::SqrtOp>();
    Scalar factor =
        (s.setting(Setting::ClipNorm) / (norm + 1e-6)).min(s.f32(1));
    return isFinite(s[1]).selectOrZero(s[0] * (factor * getUnscaling(s)));
  });
}

// A skipped step has no gradient and settings that change nothing. That is
// cheaper than to choose between the old and the new value of every element.
Value Formulas::unlessSkipped(Setting setting, double otherwise) {
  return map(given.squaredNorm, [&](ScalarBuilder &s) {
    return isFinite(s[0]).select(s.setting(setting), s.f32(otherwise));
  });
}

Value Formulas::getRates() {
  return multiply(given.rates, unlessSkipped(Setting::LearningRate, 0));
}

/// The weights after decoupled decay.
Value Formulas::shrink() {
  Value factors = map({getRates(), given.decays}, [](ScalarBuilder &s) {
    return s.f32(1) - s[0] * s[1] * s.setting(Setting::WeightDecay);
  });
  return multiply(getWeights(), factors);
}

Value Formulas::penalize(Value direction, Value weights) {
  Value factors = multiply(given.decays, unlessSkipped(Setting::L2Penalty, 0));
  return map({direction, weights, factors},
             [](ScalarBuilder &s) { return s[0] + s[2] * s[1]; });
}

Value Formulas::getSpread(Value moment) {
  return map(moment, [](ScalarBuilder &s) {
    Scalar correction = s.f32(1) / s.setting(Setting::BiasCorrection2);
    Scalar square = s[0] * correction + s.setting(Setting::RootEpsilon);
    return square.apply<math::SqrtOp>() + s.setting(Setting::Epsilon);
  });
}

Value Formulas::blend(Value old, Setting beta, Value now, Setting share) {
  return map({old, unlessSkipped(beta, 1), now, unlessSkipped(share, 0)},
             [](ScalarBuilder &s) { return s[0] * s[1] + s[2] * s[3]; });
}

Value Formulas::addMomentum(Value now) {
  return state.emplace_back(
      blend(getOld(), Setting::Beta1, now, Setting::Share1));
}

Value Formulas::addSquare(Value grads) {
  return state.emplace_back(
      blend(getOld(), Setting::Beta2, multiply(grads, grads), Setting::Share2));
}

Value Formulas::multiply(Value lhs, Value rhs) {
  return map({lhs, rhs}, [](ScalarBuilder &s) { return s[0] * s[1]; });
}

Value Formulas::divide(Value lhs, Value rhs) {
  return map({lhs, rhs}, [](ScalarBuilder &s) { return s[0] / s[1]; });
}

Value Formulas::sgd(Value grads) {
  if (!optimizer.momentum)
    return grads;
  return map({grads, addMomentum(grads)}, [](ScalarBuilder &s) {
    return isOn(s, Setting::Nesterov)
        .select(s[0] + s.setting(Setting::Beta1) * s[1], s[1]);
  });
}

Value Formulas::adam(Value grads) {
  Value first = addMomentum(grads), second = addSquare(grads);
  if (optimizer.amsgrad)
    second = state.emplace_back(map(
        {getOld(), second}, [](ScalarBuilder &s) { return s[0].max(s[1]); }));
  return divide(first, getSpread(second));
}

Value Formulas::correctFirstMoment(Value factor) {
  return map(factor, [](ScalarBuilder &s) {
    return s[0] * (s.f32(1) / s.setting(Setting::BiasCorrection1));
  });
}

Value Formulas::rmsProp(Value grads) {
  Value variance = addSquare(grads), mean;
  if (optimizer.centered) {
    // The mean is stored behind the momentum, which needs it first.
    Value old = given.elements[3 + optimizer.momentum];
    mean = blend(old, Setting::Beta2, grads, Setting::Share2);
    // Rounding can make the difference negative.
    variance = map({variance, mean}, [](ScalarBuilder &s) {
      return (s[0] - s[1] * s[1]).max(s.f32(0));
    });
  }
  Value direction = divide(grads, getSpread(variance));
  if (optimizer.momentum)
    direction = addMomentum(direction);
  if (mean)
    state.push_back(mean);
  return direction;
}

Value Formulas::adagrad(Value grads) {
  Value sum = addSquare(grads);
  state.back() = sum = map({sum, unlessSkipped(Setting::InitialSum, 0)},
                           [](ScalarBuilder &s) { return s[0] + s[1]; });
  return divide(grads, getSpread(sum));
}

Value Formulas::getTrustRatios() {
  return map(
      {given.whole[0], given.whole[1], given.decays}, [](ScalarBuilder &s) {
        Scalar zero = s.f32(0);
        Scalar adapts = (zero < s[0]) & (zero < s[1]) &
                        ((zero < s[2]) | isOn(s, Setting::AlwaysAdapt));
        Scalar ratio = s[0].apply<math::SqrtOp>() / s[1].apply<math::SqrtOp>();
        return adapts.select(ratio.min(s.setting(Setting::TrustLimit)),
                             s.f32(1));
      });
}

Value Formulas::getDirection(Value shrunk) {
  Value grads = clip();
  switch (optimizer.kind) {
  case OptimizerKind::Sgd:
    return sgd(penalize(grads, shrunk));
  case OptimizerKind::AdamW:
    return adam(grads);
  case OptimizerKind::Adam:
    return adam(penalize(grads, shrunk));
  case OptimizerKind::RmsProp:
    return rmsProp(penalize(grads, shrunk));
  case OptimizerKind::Adagrad:
    return adagrad(penalize(grads, shrunk));
  case OptimizerKind::Lamb:
    return penalize(correctFirstMoment(adam(grads)), shrunk);
  case OptimizerKind::NovoGrad:
    return addMomentum(
        penalize(divide(grads, getSpread(given.whole[0])), shrunk));
  }
  llvm_unreachable("unknown optimizer");
}

SmallVector<Value> Formulas::getNormed() {
  if (optimizer.kind == OptimizerKind::NovoGrad)
    return {clip()};
  Value shrunk = shrink();
  return {shrunk, getDirection(shrunk)};
}

SmallVector<Value> Formulas::update() {
  Value shrunk = shrink(), direction = getDirection(shrunk), rates = getRates();
  if (optimizer.kind == OptimizerKind::Lamb)
    rates = multiply(rates, getTrustRatios());
  else // In the rate, it costs a product for each row and not for each element.
    rates = correctFirstMoment(rates);
  Value weights = map({shrunk, direction, rates},
                      [](ScalarBuilder &s) { return s[0] - s[2] * s[1]; });
  if (optimizer.ema)
    state.push_back(map(
        {getOld(), weights, unlessSkipped(Setting::AverageShare, 0)},
        [](ScalarBuilder &s) {
          return (s[2] < s.f32(1)).select(s[0] + s[2] * (s[1] - s[0]), s[1]);
        }));
  state.insert(state.begin(), weights);
  return state;
}

SmallVector<Value> oslo::applyOptimizer(TensorBuilder &b, Optimizer optimizer,
                                        const UpdateOperands &operands) {
  return Formulas(b, optimizer, operands).update();
}

SmallVector<Value> oslo::getNormed(TensorBuilder &b, Optimizer optimizer,
                                   const UpdateOperands &operands) {
  return Formulas(b, optimizer, operands).getNormed();
}

// The first norm that is not zero starts the average.
Value oslo::averageNorms(TensorBuilder &b, Value squaredNorm, Value norms,
                         Value moments) {
  return b.map({moments, norms, squaredNorm}, [](ScalarBuilder &s) {
    Scalar average =
        s[0] * s.setting(Setting::Beta2) + s[1] * s.setting(Setting::Share2);
    return isFinite(s[2]).select((s.f32(0) < s[0]).select(average, s[1]), s[0]);
  });
}
