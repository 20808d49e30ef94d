//===- Optimizers.cpp - The formulas of the update ------------------------===//

#include "passes/schedule/Optimizers.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace oslo;

/// As torch.nn.utils.clip_grad_norm_ does.
static Value clip(TensorBuilder &b, Value grads, Value squaredNorm) {
  return b.map({grads, squaredNorm}, [](ScalarBuilder &s) {
    Scalar norm = s[1].apply<math::SqrtOp>();
    Scalar factor =
        (s.setting(Setting::ClipNorm) / (norm + 1e-6)).min(s.f32(1));
    return s[0] * (factor * getUnscaling(s));
  });
}

static Value applySgd(TensorBuilder &b, Value weights, Value grads) {
  return b.map({weights, grads}, [](ScalarBuilder &s) {
    Scalar step = s[1] + s.setting(Setting::WeightDecay) * s[0];
    return s[0] - s.setting(Setting::LearningRate) * step;
  });
}

static SmallVector<Value> applyAdamW(TensorBuilder &b, Value weights,
                                     Value grads, ValueRange moments) {
  auto average = [](Scalar old, Scalar now, Scalar beta) {
    return beta * old + (beta.like(1) - beta) * now;
  };
  Value first = b.map({moments[0], grads}, [&](ScalarBuilder &s) {
    return average(s[0], s[1], s.setting(Setting::Beta1));
  });
  Value second = b.map({moments[1], grads}, [&](ScalarBuilder &s) {
    return average(s[0], s[1] * s[1], s.setting(Setting::Beta2));
  });
  Value updated = b.map({weights, first, second}, [](ScalarBuilder &s) {
    Scalar rate = s.setting(Setting::LearningRate);
    Scalar decay = s.f32(1) - rate * s.setting(Setting::WeightDecay);
    Scalar correction = s.f32(1) / s.setting(Setting::BiasCorrection2);
    Scalar spread =
        (s[2] * correction).apply<math::SqrtOp>() + s.setting(Setting::Epsilon);
    return s[0] * decay -
           rate / s.setting(Setting::BiasCorrection1) * s[1] / spread;
  });
  return {updated, first, second};
}

SmallVector<Value> oslo::applyOptimizer(TensorBuilder &b, Optimizer optimizer,
                                        Value squaredNorm, Value grads,
                                        ValueRange state) {
  Value clipped = clip(b, grads, squaredNorm);
  SmallVector<Value> results =
      optimizer.kind == OptimizerKind::Sgd
          ? SmallVector<Value>{applySgd(b, state.front(), clipped)}
          : applyAdamW(b, state.front(), clipped, state.drop_front());
  for (auto [result, old] : llvm::zip_equal(results, state))
    result = b.map({result, old, squaredNorm}, [](ScalarBuilder &s) {
      return (s[2] < s.f32(INFINITY)).select(s[0], s[1]);
    });
  return results;
}
