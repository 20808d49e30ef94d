//===- LossOps.cpp - Loss functions ---------------------------------------===//

#include "tools/import/arrays/Formulas.h"
#include "tools/import/torch/Layers.h"
#include "tools/import/torch/Ops.h"
#include "tools/import/torch/Selections.h"

#include <cmath>

using namespace mlir;
using namespace oslo;
using namespace oslo::formula;
using namespace oslo::torch;

namespace {
enum LossReduction : uint8_t { NoReduction, Mean, Sum };
} // namespace

constexpr int64_t kUsualIgnored = -100;

/// A mean divides by the sum of `weights`, which are all ones if null.
static Value reduceTerms(Call &call, Value terms, Value weights = {}) {
  ArrayBuilder &b = call.b;
  int64_t reduction = call.integer("reduction", Mean);
  if (reduction == NoReduction)
    return terms;
  Extents all = dimsBetween(0, rankOf(terms));
  Value chosen = call.getChosenRows();
  if (reduction == Mean && !weights && !chosen)
    return b.average(terms, all);
  auto sum = [&](Value values) {
    return b.fold(Fold::Sum, chosen ? keepChosen(b, values, chosen) : values,
                  all);
  };
  if (reduction != Mean)
    return sum(terms);
  return b.over(
      sum(terms),
      sum(weights ? weights : b.full(shapeOf(terms), b.getF32Type(), 1)));
}

//===----------------------------------------------------------------------===//
// Classes
//===----------------------------------------------------------------------===//

static Value withClassesLast(ArrayBuilder &b, Value input) {
  return b.moveDim(b.toFloat(input), rankOf(input) > 1, -1);
}

/// The sum over the classes of their weights times `logs`.
static Value sumOverClasses(Call &call, Value logs) {
  if (call.has("weight"))
    logs = call.b.times(logs, call.tensor("weight"));
  return call.b.fold(Fold::Sum, logs, -1);
}

static Results softCrossEntropy(Call &call) {
  ArrayBuilder &b = call.b;
  Value logs = buildLogSoftmax(b, withClassesLast(b, call.self()), -1);
  Value targets = withClassesLast(b, call.tensor("target"));
  if (double smoothing = call.number("label_smoothing", 0); smoothing > 0)
    targets = b.unary(targets, [&](Scalar p) {
      return p * (1 - smoothing) + smoothing / double(b.extent(logs, -1));
    });
  return reduceTerms(
      call, b.scaled(sumOverClasses(call, b.times(targets, logs)), -1));
}

/// Minus the log-probability of each label, and 0 for a negative one.
static Value buildSurprise(Call &call, Value rows, Value labels) {
  ArrayBuilder &b = call.b;
  if (call.getOp() == "cross_entropy_loss")
    return CrossEntropyOp::create(
        b, getTensorType(labels).clone(b.getF32Type()), rows, labels);
  Value picked = b.elementwise(
      {rows, b.unsqueeze(labels, -1), b.positions(b.extent(rows, -1))},
      [](ScalarBuilder &s) { return s[1].equals(s[2]).selectOrZero(s[0]); });
  return b.scaled(b.fold(Fold::Sum, picked, -1), -1);
}

static Results classLoss(Call &call) {
  ArrayBuilder &b = call.b;
  if (isFloatTensor(call.tensor("target")))
    return softCrossEntropy(call);
  Value rows = withClassesLast(b, call.self());
  if (!b.require(rankOf(rows) > 0, "needs a score for each class"))
    return {};
  Value labels = b.reshape(b.cast(call.tensor("target"), b.getI32Type()),
                           shapeOf(rows).drop_back());
  auto ignored = double(call.integer("ignore_index", kUsualIgnored));
  if (ignored >= 0) {
    labels = b.unary(labels, [&](Scalar label) {
      return label.equals(label.like(ignored)).select(label.like(-1), label);
    });
    ignored = -1;
  }
  Value counted = b.unary(labels, [&](Scalar label) {
    return (~label.equals(label.like(ignored))).toFloat();
  });

  Value terms = buildSurprise(call, rows, labels), weights = counted;
  if (call.has("weight")) {
    weights = b.gather(b.reshape(b.toFloat(call.tensor("weight")), -1), labels);
    terms = b.times(terms, weights);
  }
  if (double smoothing = call.number("label_smoothing", 0); smoothing > 0) {
    double share = smoothing / double(b.extent(rows, -1));
    terms = b.elementwise(
        {terms, sumOverClasses(call, buildLogSoftmax(b, rows, -1)), counted},
        [&](ScalarBuilder &s) {
          return s[0] * (1 - smoothing) - s[1] * s[2] * share;
        });
  }
  return reduceTerms(call, terms, weights);
}

//===----------------------------------------------------------------------===//
// Elementwise losses
//===----------------------------------------------------------------------===//

/// Quadratic within `width` of 0, and with a slope of 1 outside.
static Scalar smoothAbs(Scalar x, double width) {
  if (width == 0)
    return abs(x);
  return (abs(x) < x.like(width))
      .select(x * x * (0.5 / width), abs(x) - 0.5 * width);
}

/// PyTorch bounds the logarithms of a binary cross-entropy.
static Scalar boundedLog(Scalar x) {
  constexpr double kLeast = -100;
  Scalar isPositive = x.like(0) < x;
  return isPositive.select(log(isPositive.select(x, x.like(1))),
                           x.like(kLeast));
}

/// As `clamp_min(0)`.
static Scalar hinge(Scalar x, const Call &call) {
  Scalar zero = x.like(0);
  return (call.clampsStrictly() ? x <= zero : x < zero).select(zero, x);
}

using Term = Scalar (*)(Scalar input, Scalar target, Call &);

static constexpr std::pair<StringLiteral, Term> kTerms[] = {
    {"mse_loss", [](Scalar x, Scalar y, Call &) { return power(x - y, 2); }},
    {"l1_loss", [](Scalar x, Scalar y, Call &) { return abs(x - y); }},
    {"smooth_l1_loss",
     [](Scalar x, Scalar y, Call &call) {
       return smoothAbs(x - y, call.number("beta", 1));
     }},
    {"huber_loss",
     [](Scalar x, Scalar y, Call &call) {
       double delta = call.number("delta", 1);
       return smoothAbs(x - y, delta) * delta;
     }},
    {"binary_cross_entropy",
     [](Scalar p, Scalar y, Call &) {
       return (y - 1) * boundedLog(p.like(1) - p) - y * boundedLog(p);
     }},
    {"kl_div",
     [](Scalar x, Scalar y, Call &call) {
       return call.flag("log_target") ? y.exp() * (y - x)
                                      : timesLog(y, y) - y * x;
     }},
    {"hinge_embedding_loss",
     [](Scalar x, Scalar y, Call &call) {
       Scalar apart = hinge(x.like(call.number("margin", 1)) - x, call);
       return (~y.equals(y.like(1))).selectOrZero(apart) +
              (~y.equals(y.like(-1))).selectOrZero(x);
     }},
    {"soft_margin_loss",
     [](Scalar x, Scalar y, Call &) { return softplus(-x * y); }},
    {"poisson_nll_loss",
     [](Scalar x, Scalar y, Call &call) {
       call.b.require(!call.flag("full"), "is not supported with full=True");
       return call.flag("log_input") ? x.exp() - y * x
                                     : x - y * log(x + call.number("eps"));
     }},
};

static Value reduceWeighted(Call &call, Value terms) {
  return reduceTerms(call, call.has("weight")
                               ? call.b.times(terms, call.tensor("weight"))
                               : terms);
}

static Results binaryCrossEntropyOfLogits(Call &call) {
  ArrayBuilder &b = call.b;
  bool favors = call.has("pos_weight");
  Value terms = b.elementwise(
      {b.toFloat(call.self()), b.toFloat(call.tensor("target")),
       favors ? b.toFloat(call.tensor("pos_weight")) : b.scalar(1)},
      [&](ScalarBuilder &s) {
        Scalar miss = softplus(-s[0]), one = s.f32(1);
        return (one - s[1]) * s[0] +
               (favors ? miss * ((s[2] - one) * s[1] + one) : miss);
      });
  return reduceWeighted(call, terms);
}

static Value reduceHinges(Call &call, Value excess, double usualMargin) {
  double margin = call.number("margin", usualMargin);
  return reduceTerms(
      call, call.b.unary(
                excess, [&](Scalar x) { return hinge(x + margin, call); },
                call.b.getF32Type()));
}

static Results cosineEmbedding(Call &call) {
  constexpr double kEpsilon = 1e-12;
  ArrayBuilder &b = call.b;
  Value first = b.toFloat(call.tensor("input1")),
        second = b.toFloat(call.tensor("input2"));
  auto dot = [&](Value lhs, Value rhs) {
    return b.fold(Fold::Sum, b.times(lhs, rhs), -1);
  };
  Value terms = b.elementwise(
      {dot(first, second), dot(first, first), dot(second, second),
       b.toFloat(call.tensor("target"))},
      [&](ScalarBuilder &s) {
        Scalar cosine = s[0] * rsqrt((s[1] + kEpsilon) * (s[2] + kEpsilon));
        Scalar apart = hinge(cosine - call.number("margin", 0), call);
        return s[3].equals(s.f32(1)).select(
            s.f32(1) - cosine, s[3].equals(s.f32(-1)).selectOrZero(apart));
      });
  return reduceTerms(call, terms);
}

static Results marginRanking(Call &call) {
  ArrayBuilder &b = call.b;
  Value lead = b.minus(call.tensor("input2"), call.tensor("input1"));
  return reduceHinges(call, b.times(call.tensor("target"), lead), 0);
}

static Results tripletMargin(Call &call) {
  ArrayBuilder &b = call.b;
  auto distance = [&](StringRef from, StringRef to) {
    Value offsets = b.plus(b.minus(call.tensor(from), call.tensor(to)),
                           b.scalar(call.number("eps", 1e-6)));
    return buildVectorNorm(b, offsets, call.number("p", 2), -1,
                           /*keepDims=*/false);
  };
  Value far = distance("anchor", "negative");
  if (call.flag("swap"))
    far = b.binary(far, distance("positive", "negative"), minimum);
  return reduceHinges(call, b.minus(distance("anchor", "positive"), far), 1);
}

void oslo::torch::addLossOps(Table &table) {
  table.addRowWise("cross_entropy_loss nll_loss nll_loss_nd nll_loss2d "
                   "nll_loss_forward nll_loss2d_forward",
                   classLoss);
  for (auto [ops, term] : kTerms)
    table.addRowWise(ops, [term](Call &call) {
      auto formula = [&](Scalar x, Scalar y) { return term(x, y, call); };
      return reduceWeighted(call,
                            call.b.binary(call.self(), call.tensor("target"),
                                          formula, call.b.getF32Type()));
    });
  table.addRowWise("binary_cross_entropy_with_logits",
                   binaryCrossEntropyOfLogits);
  table.addRowWise("cosine_embedding_loss", cosineEmbedding);
  table.addRowWise("margin_ranking_loss", marginRanking);
  table.addRowWise("triplet_margin_loss", tripletMargin);
}
