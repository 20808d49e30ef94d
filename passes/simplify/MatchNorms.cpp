//===- MatchNorms.cpp - Means, layer norm and RMS norm --------------------===//

#include "passes/simplify/Composites.h"
#include "passes/simplify/Polynomial.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cfloat>
#include <cmath>

using namespace mlir;
using namespace oslo;

//===----------------------------------------------------------------------===//
// Means
//===----------------------------------------------------------------------===//

static bool sumsSquaredDifferences(ReduceOp sum) {
  Formula term(sum.getInput(), sum.getParsedIndices().operands.front());
  if (term.is<math::PowFOp>())
    return term[0].is<arith::SubFOp>() && term[1].getConstant() == 2;
  return term.is<arith::MulFOp>() && term[0].is<arith::SubFOp>() &&
         term[0] == term[1];
}

std::optional<Replacement> oslo::matchMean(const Formula &root) {
  if (!root.is<arith::MulFOp, arith::DivFOp>())
    return std::nullopt;
  for (const Formula &total : root.find(isSum)) {
    std::optional<double> factor = Polynomial::expand(root).getRatioTo(total);
    if (!factor)
      continue;
    auto sum = total.as<ReduceOp>();
    int64_t count = sum.getInput().getType().getNumElements() /
                    sum.getType().getNumElements();
    // A factor such as 0.5, or a divisor such as 3, may fit n - 1 by chance.
    bool mayBeVariance =
        root.is<arith::DivFOp>() && sumsSquaredDifferences(sum);
    for (int64_t correction : llvm::seq(mayBeVariance ? 2 : 1)) {
      double rest = *factor * static_cast<double>(count - correction);
      if (std::abs(std::abs(rest) - 1) > FLT_EPSILON)
        continue;
      auto build = [=](TensorBuilder &b) mutable {
        return b.map(b.mean(sum.getIndices(), sum.getInput(), correction),
                     [&](ScalarBuilder &s) { return rest < 0 ? -s[0] : s[0]; });
      };
      return Replacement{total.getIndices().str(), build};
    }
  }
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Norms
//===----------------------------------------------------------------------===//

namespace {
/// `spread` is `epsilon` plus the mean square of `input`, about its `mean` if
/// there is one, and else about 0.
struct Statistics {
  Rows rows;
  Formula input;
  std::optional<Formula> mean;
  Formula spread;
  double epsilon;
};
} // namespace

/// A mean over the last dimension, and not the only one, which is the batch.
static bool isRowMean(const Formula &formula) {
  auto mean = formula.as<MeanOp>();
  if (!mean || mean.getCorrection() != 0 || mean.getOverSamples())
    return false;
  Indices indices = mean.getParsedIndices();
  return !indices.result.empty() &&
         indices.operands.front().drop_back() == indices.result;
}

static bool isMeanOf(const Formula &mean, const Formula &input,
                     const Rows &rows) {
  std::optional<Rows> averaged =
      isRowMean(mean) ? Rows::of(mean, rows.indices.back()) : std::nullopt;
  return averaged && averaged->element == input &&
         averaged->shape == rows.shape && averaged->indices == rows.indices;
}

static std::optional<Formula> getSquared(const Formula &square) {
  if ((square.is<arith::MulFOp>() && square[0] == square[1]) ||
      (square.is<math::PowFOp>() && square[1].getConstant() == 2))
    return square[0];
  return std::nullopt;
}

static bool isSquareRoot(const Formula &formula) {
  return formula.is<math::SqrtOp, math::RsqrtOp>() ||
         (formula.is<math::PowFOp>() &&
          std::abs(formula[1].getConstant().value_or(0)) == 0.5);
}

/// Sees through the select by which equal operands share their gradient.
static std::optional<Formula> getMaximum(const Formula &formula) {
  if (formula.is<arith::MaximumFOp, arith::MaxNumFOp>())
    return formula;
  if (!formula.is<arith::SelectOp>() || !formula[2].is<arith::MaximumFOp>())
    return std::nullopt;
  Formula tie = formula[0], maximum = formula[2];
  auto comparison = tie.as<arith::CmpFOp>();
  if (comparison && comparison.getPredicate() == arith::CmpFPredicate::OEQ &&
      Polynomial::expand(formula[1]) * 2 ==
          Polynomial::expand(tie[0]) + Polynomial::expand(tie[1]))
    return maximum;
  return std::nullopt;
}

/// Only rounding makes a variance negative, so a clamp at 0 does not count.
static Polynomial dropClamp(const Polynomial &variance, const Formula &spread) {
  for (const Formula &clamp : spread.find(
           [](const Formula &part) { return getMaximum(part).has_value(); })) {
    Formula maximum = *getMaximum(clamp);
    for (unsigned side : {0, 1})
      if (variance == clamp && maximum[side].getConstant() == 0)
        return Polynomial::expand(maximum[1 - side]);
  }
  return variance;
}

static std::optional<Statistics> matchStatistics(const Formula &root,
                                                 const Formula &spread) {
  Polynomial expanded = Polynomial::expand(spread);
  double epsilon = expanded.getConstantTerm();
  Polynomial variance = dropClamp(expanded - epsilon, spread);
  std::vector<Formula> means = spread.find(isRowMean);
  for (const Formula &meanSquare : means) {
    for (const Rows &rows : Rows::within(root, meanSquare)) {
      std::optional<Formula> squared = getSquared(rows.element);
      if (!squared)
        continue;
      const Formula &x = *squared;
      if (variance == meanSquare) {
        if (x.is<arith::SubFOp>() && isMeanOf(x[1], x[0], rows))
          return Statistics{rows, x[0], x[1], spread, epsilon};
        return Statistics{rows, x, std::nullopt, spread, epsilon};
      }
      for (const Formula &mean : means)
        if (isMeanOf(mean, x, rows) &&
            variance == Polynomial(meanSquare) - Polynomial(mean, 2))
          return Statistics{rows, x, mean, spread, epsilon};
    }
  }
  return std::nullopt;
}

/// Whether `root` is the normalized input times a vector, plus another.
static std::optional<Replacement> matchAffine(const Formula &root,
                                              const Statistics &statistics) {
  std::string others = root.getIndices().str();
  llvm::erase(others, statistics.rows.indices.back());
  auto isVector = [&](const Formula &part) {
    return !part.variesAlong(others);
  };
  Polynomial expanded = Polynomial::expand(root, [&](const Formula &part) {
    return part == statistics.input || isVector(part);
  });
  Polynomial bias = expanded.keepProductsOf(isVector);
  Polynomial scale = (expanded * Polynomial(statistics.input, -1) *
                      Polynomial(statistics.spread, 0.5))
                         .keepProductsOf(isVector);
  Polynomial centered = statistics.input;
  if (statistics.mean)
    centered = centered - *statistics.mean;
  if (scale.isZero() ||
      expanded != centered * Polynomial(statistics.spread, -0.5) * scale + bias)
    return std::nullopt;

  return Replacement{
      statistics.rows.indices, [=](TensorBuilder &b) -> Value {
        const Rows &rows = statistics.rows;
        auto toVector = [&](const Polynomial &weight) {
          return weight.materialize(b, rows.getColumn(), rows.shape.back());
        };
        Value input = rows.materialize(b, statistics.input);
        Value scales = toVector(scale);
        return NormOp::create(b, input.getType(),
                              statistics.mean ? NormKind::Layer : NormKind::Rms,
                              input, scales,
                              bias.isZero() ? Value() : toVector(bias),
                              APFloat(static_cast<float>(statistics.epsilon)));
      }};
}

std::optional<Replacement> oslo::matchNorm(const Formula &root) {
  if (!root.is<arith::MulFOp, arith::DivFOp, arith::AddFOp, arith::SubFOp>())
    return std::nullopt;
  for (const Formula &deviation : root.find(isSquareRoot))
    if (std::optional<Statistics> statistics =
            matchStatistics(root, deviation[0]))
      if (std::optional<Replacement> norm = matchAffine(root, *statistics))
        return norm;
  return std::nullopt;
}
