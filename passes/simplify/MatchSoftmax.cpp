//===- MatchSoftmax.cpp - Softmax and cross-entropy -----------------------===//
//
// Neither changes when a number is subtracted from a whole row, and so no
// gradient reaches that number. It does not matter whether the source stops the
// gradient of the maximum that it subtracts.
//
//===----------------------------------------------------------------------===//

#include "passes/simplify/Composites.h"
#include "passes/simplify/Polynomial.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;
using namespace oslo;

//===----------------------------------------------------------------------===//
// Sums of exponentials
//===----------------------------------------------------------------------===//

namespace {
/// The rows of a sum of exp(`exponent`), where that is `logits` less a maximum.
struct Exponentials {
  static std::optional<Exponentials> of(const Rows &rows);

  Polynomial expand(const Formula &formula) const {
    return Polynomial::expand(
        formula, [&](const Formula &part) { return part == logits; });
  }

  Rows rows;
  Formula exponent, logits;
};
} // namespace

/// Other shifts stay, since a mask of -1e9 on a whole row works by rounding.
static bool isMaximum(const Formula &shift, const Rows &rows) {
  auto isStatistic = [](const Formula &part) {
    return part.is<StopGradientOp>() || (part.is<ReduceOp>() && !isSum(part));
  };
  return !shift.variesAlong(rows.getColumn()) &&
         !shift.find(isStatistic).empty();
}

std::optional<Exponentials> Exponentials::of(const Rows &rows) {
  if (!rows.element.is<math::ExpOp>())
    return std::nullopt;
  Formula logits = rows.element[0];
  while (logits.is<arith::SubFOp>() && isMaximum(logits[1], rows))
    logits = logits[0];
  return Exponentials{rows, rows.element[0], logits};
}

/// The sum under a logarithm. JAX takes its absolute value first.
static std::optional<Formula> getLoggedSum(const Formula &formula) {
  if (!formula.is<math::LogOp>())
    return std::nullopt;
  Formula sum = formula[0].is<math::AbsFOp>() ? formula[0][0] : formula[0];
  return isSum(sum) ? std::optional(sum) : std::nullopt;
}

static std::vector<Formula> findLoggedSums(const Formula &formula) {
  return formula.find(
      [](const Formula &part) { return getLoggedSum(part).has_value(); });
}

static std::optional<Exponentials> getExponentials(const Formula &logarithm,
                                                   char column) {
  std::optional<Rows> rows = Rows::of(*getLoggedSum(logarithm), column);
  return rows ? Exponentials::of(*rows) : std::nullopt;
}

//===----------------------------------------------------------------------===//
// Softmax
//===----------------------------------------------------------------------===//

/// Whether `root` is exp(x) / `sum`, or exp(x - log(`sum`)).
static bool isSoftmax(const Formula &root, const Formula &sum,
                      const Exponentials &summed) {
  Polynomial exponent = summed.expand(summed.exponent);
  if (root.is<math::ExpOp>())
    return llvm::any_of(findLoggedSums(root), [&](const Formula &logarithm) {
      return getLoggedSum(logarithm) == sum &&
             summed.expand(root[0]) == exponent - logarithm;
    });
  auto isExp = [](const Formula &part) { return part.is<math::ExpOp>(); };
  return llvm::any_of(root.find(isExp), [&](const Formula &power) {
    return summed.expand(power[0]) == exponent &&
           summed.expand(root) == Polynomial(sum, -1) * power;
  });
}

std::optional<Replacement> oslo::matchSoftmax(const Formula &root) {
  if (!root.is<arith::MulFOp, arith::DivFOp, math::ExpOp>())
    return std::nullopt;
  for (const Formula &sum : root.find(isSum))
    for (const Rows &rows : Rows::within(root, sum))
      if (std::optional<Exponentials> summed = Exponentials::of(rows);
          summed && isSoftmax(root, sum, *summed))
        return Replacement{rows.indices, [=](TensorBuilder &b) -> Value {
                             Value x = rows.materialize(b, summed->logits);
                             return SoftmaxOp::create(b, x.getType(), x);
                           }};
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Cross-entropy
//===----------------------------------------------------------------------===//

namespace {
/// The element of each of `rows` at `label`, or 0 if that is out of range.
struct Pick {
  Rows rows;
  Formula label;

  StringRef getRow() const { return StringRef(rows.indices).drop_back(); }
  Value materializePerRow(TensorBuilder &b, const Formula &formula) const {
    return formula.materialize(b, getRow(), ArrayRef(rows.shape).drop_back());
  }
  Value buildCrossEntropy(TensorBuilder &b, const Formula &logits,
                          Value labels) const {
    return CrossEntropyOp::create(b,
                                  getTensorType(labels).clone(b.getF32Type()),
                                  rows.materialize(b, logits), labels);
  }
};
} // namespace

static Scalar scaleBy(Scalar x, double factor) {
  return factor == 1 ? x : x * factor;
}

/// Indices are the letters of some map, so they may be any.
static char getUnusedIndex(const Formula &root) {
  char index = 'z';
  while (root.getIndices().contains(index))
    --index;
  return index;
}

/// The label that `hot` compares with the position along `column`.
static std::optional<Formula> getHotLabel(Formula hot, StringRef column) {
  while (hot.is<arith::UIToFPOp, arith::ExtUIOp>() ||
         (hot.is<arith::SIToFPOp>() && hot[0].is<arith::ExtUIOp>()))
    hot = hot[0];
  auto comparison = hot.as<arith::CmpIOp>();
  if (!comparison || comparison.getPredicate() != arith::CmpIPredicate::eq)
    return std::nullopt;
  for (unsigned side : {0, 1})
    if (hot[side].is<IotaOp>() && hot[side].getIndices() == column &&
        !hot[1 - side].variesAlong(column))
      return hot[1 - side];
  return std::nullopt;
}

static std::optional<Pick> matchOneHotSum(Rows rows) {
  Formula term = rows.element;
  bool isSelect = term.is<arith::SelectOp>() && term[2].getConstant() == 0;
  if (!isSelect && !term.is<arith::MulFOp>())
    return std::nullopt;
  for (unsigned side : llvm::seq(isSelect ? 1 : 2)) {
    if (std::optional<Formula> label =
            getHotLabel(term[side], rows.getColumn())) {
      rows.element = term[1 - side];
      return Pick{rows, *label};
    }
  }
  return std::nullopt;
}

static std::optional<Pick> matchPick(const Formula &formula, char column) {
  if (isSum(formula)) {
    std::optional<Rows> rows = Rows::of(formula, column);
    return rows ? matchOneHotSum(*rows) : std::nullopt;
  }
  auto gather = formula.as<GatherOp>();
  auto rank = static_cast<int64_t>(formula.getIndices().size());
  if (!gather || gather.getFrozen() || gather.getBatch() != rank ||
      gather.getTable().getType().getRank() != rank + 1)
    return std::nullopt;
  std::string indices = formula.getIndices().str() + column;
  return Pick{{Formula(gather.getTable(), indices), indices,
               llvm::to_vector(gather.getTable().getType().getShape())},
              Formula(gather.getPositions(), formula.getIndices())};
}

/// Null unless `logarithm` sums over the very rows that `pick` picks from.
static std::optional<Exponentials> getExponentials(const Formula &logarithm,
                                                   const Pick &pick) {
  std::optional<Exponentials> summed =
      getExponentials(logarithm, pick.rows.indices.back());
  if (summed && summed->rows.indices == pick.rows.indices &&
      summed->rows.shape == pick.rows.shape)
    return summed;
  return std::nullopt;
}

/// log_softmax(x)[label]
static std::optional<Replacement> matchPickedLogSoftmax(const Pick &pick) {
  for (const Formula &logarithm : findLoggedSums(pick.rows.element)) {
    std::optional<Exponentials> summed = getExponentials(logarithm, pick);
    std::optional<double> factor =
        summed ? summed->expand(pick.rows.element)
                     .getRatioTo(Polynomial(logarithm) -
                                 summed->expand(summed->exponent))
               : std::nullopt;
    if (!factor)
      continue;
    return Replacement{pick.getRow().str(), [=](TensorBuilder &b) {
                         Value labels = pick.materializePerRow(b, pick.label);
                         Value losses =
                             pick.buildCrossEntropy(b, summed->logits, labels);
                         return b.map({losses, labels}, [&](ScalarBuilder &s) {
                           return (s[1] < s.i32(pick.rows.shape.back()))
                               .selectOrZero(scaleBy(s[0], *factor));
                         });
                       }};
  }
  return std::nullopt;
}

/// JAX gives NaN for a position out of range, by a select.
static bool isGuard(const Formula &formula) {
  return formula.is<arith::SelectOp>() && formula[1].is<GatherOp>() &&
         std::isnan(formula[2].getConstant().value_or(0));
}

/// logsumexp(x) - x[label], where `picked` is the last of these.
static std::optional<Replacement>
matchDifference(const Formula &root, const Formula &picked, const Pick &pick) {
  for (const Formula &logarithm : findLoggedSums(root)) {
    std::optional<Exponentials> summed = getExponentials(logarithm, pick);
    if (!summed)
      continue;
    Polynomial shift =
        summed->expand(pick.rows.element) - summed->expand(summed->exponent);
    auto isPerRow = [&](const Formula &atom) {
      return !atom.variesAlong(pick.rows.getColumn());
    };
    std::optional<double> factor =
        summed->expand(root).getRatioTo(shift + logarithm - picked);
    if (!factor || shift != shift.keepProductsOf(isPerRow) ||
        (isGuard(picked) && picked.getIndices() != pick.getRow()))
      continue;
    return Replacement{
        pick.getRow().str(), [=](TensorBuilder &b) {
          // Beyond the last class, nothing is picked either.
          Value labels = b.map(
              pick.materializePerRow(b, pick.label), [&](ScalarBuilder &s) {
                return (s[0] < s.i32(0))
                    .select(s.i32(pick.rows.shape.back()), s[0]);
              });
          Value losses =
              b.map(pick.buildCrossEntropy(b, pick.rows.element, labels),
                    [&](ScalarBuilder &s) { return scaleBy(s[0], *factor); });
          if (!isGuard(picked))
            return losses;
          return b.map(
              {losses, pick.materializePerRow(b, picked[0])},
              [](ScalarBuilder &s) { return s[1].select(s[0], s.f32(NAN)); });
        }};
  }
  return std::nullopt;
}

std::optional<Replacement> oslo::matchCrossEntropy(const Formula &root) {
  char column = getUnusedIndex(root);
  if (std::optional<Pick> pick = matchPick(root, column))
    return matchPickedLogSoftmax(*pick);
  if (!root.is<arith::AddFOp, arith::SubFOp>())
    return std::nullopt;
  for (const Formula &picked : root.find([](const Formula &part) {
         return isGuard(part) || isSum(part) || part.is<GatherOp>();
       }))
    if (std::optional<Pick> pick =
            matchPick(isGuard(picked) ? picked[1] : picked, column))
      if (std::optional<Replacement> loss =
              matchDifference(root, picked, *pick))
        return loss;
  return std::nullopt;
}
