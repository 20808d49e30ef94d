//===- SampleSum.cpp - Sums and means across the samples ------------------===//

#include "passes/simplify/SampleSum.h"

#include "dialects/oslo/Samples.h"
#include "passes/simplify/Origins.h"
#include "passes/simplify/Polynomial.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace oslo;

std::optional<SampleSum> SampleSum::match(Operation *op) {
  if (auto mean = dyn_cast<MeanOp>(op); mean && mean.getOverSamples())
    return SampleSum{mean.getInput(), mean.getIndices(), /*isMean=*/true,
                     mean.getCorrection()};
  auto sum = dyn_cast<ReduceOp>(op);
  if (!sum || sum.getKind() != Reduction::Sum ||
      sum.getParsedIndices().result.starts_with(sum.getIndices().take_front()))
    return std::nullopt;
  if (Value terms = findKeptSamples(sum.getInput()))
    return SampleSum{terms, sum.getIndices()};
  return std::nullopt;
}

namespace {
struct WeightedMean {
  Value terms;
  /// Null for ones.
  Value weights = nullptr;
};

/// A term of the loss, with its coefficient in each mode.
struct ModalTerm {
  std::vector<Polynomial::Power> powers;
  float training = 0, evaluation = 0;
};
} // namespace

static Formula getElement(Value tensor) {
  return {tensor, Indices::ofRank(getTensorType(tensor).getRank())};
}

static std::optional<SampleSum> matchAtom(const Formula &atom) {
  if (!atom.isLeaf() || !atom.getIndices().empty())
    return std::nullopt;
  std::optional<SampleSum> sum = SampleSum::match(atom.getOp());
  return sum && sum->correction == 0 ? sum : std::nullopt;
}

/// The i1 that `weight` is 1 for, if it is 0 otherwise.
static std::optional<Formula> getCondition(const Formula &weight) {
  if (weight.is<arith::SelectOp>() && weight[1].getConstant() == 1 &&
      weight[2].getConstant() == 0)
    return weight[0];
  if (!weight.is<arith::UIToFPOp, arith::SIToFPOp, arith::ExtUIOp>())
    return std::nullopt;
  if (weight.getOp()->getOperand(0).getType().isInteger(1))
    return weight.is<arith::SIToFPOp>() ? std::nullopt
                                        : std::optional(weight[0]);
  return getCondition(weight[0]);
}

/// Whether `condition` fails only for negative `label`s.
static bool skipsNegative(const Formula &condition, const Formula &label) {
  bool isInverted =
      condition.is<arith::XOrIOp>() && condition[1].getConstant() == 1;
  Formula test = isInverted ? condition[0] : condition;
  auto compare = test.as<arith::CmpIOp>();
  if (!compare || test[0] != label)
    return false;
  std::optional<double> bound = test[1].getConstant();
  switch (isInverted ? arith::invertPredicate(compare.getPredicate())
                     : compare.getPredicate()) {
  case arith::CmpIPredicate::ne:
  case arith::CmpIPredicate::sgt:
    return bound && *bound < 0;
  case arith::CmpIPredicate::sge:
    return bound && *bound <= 0;
  default:
    return false;
  }
}

/// The tensor that gives `products` when multiplied by `weights`, or null.
static Value divideOut(TensorBuilder &b, Value products, Value weights) {
  if (products.getType() != weights.getType())
    return nullptr;
  Formula product = getElement(products);
  Formula weight = getElement(weights);
  auto build = [&](const Formula &factor) {
    RankedTensorType type = getTensorType(products);
    return factor.materialize(b, Indices::ofRank(type.getRank()),
                              type.getShape());
  };
  if (product.is<arith::MulFOp>())
    for (unsigned side : {0, 1})
      if (product[side] == weight)
        return build(product[1 - side]);

  std::optional<Formula> condition = getCondition(weight);
  if (!condition)
    return nullptr;
  if (product.is<arith::SelectOp>() && product[0] == *condition &&
      product[2].getConstant() == 0)
    return build(product[1]);
  auto entropy = products.getDefiningOp<CrossEntropyOp>();
  if (entropy && skipsNegative(*condition, getElement(entropy.getLabels())))
    return products;
  return nullptr;
}

/// Raising a count to at least 1 changes only a mean of nothing, which is 0.
static std::optional<SampleSum> matchDivisor(const Formula &divisor) {
  if (!divisor.is<arith::MaximumFOp, arith::MaxNumFOp>())
    return matchAtom(divisor);
  for (unsigned side : {0, 1})
    if (std::optional<SampleSum> count = matchAtom(divisor[side]);
        count && !count->isMean && divisor[1 - side].getConstant() == 1 &&
        getCondition(getElement(count->terms)))
      return count;
  return std::nullopt;
}

static std::optional<WeightedMean>
matchWeightedMean(TensorBuilder &b, std::vector<Polynomial::Power> powers) {
  std::ranges::sort(powers, std::greater(), &Polynomial::Power::exponent);
  if (powers.empty() || powers.size() > 2 || powers[0].exponent != 1)
    return std::nullopt;
  std::optional<SampleSum> sum = matchAtom(powers[0].atom);
  if (!sum || (powers.size() == 1 && !sum->isMean))
    return std::nullopt;
  if (powers.size() == 1)
    return WeightedMean{sum->terms};
  std::optional<SampleSum> count = matchDivisor(powers[1].atom);
  if (powers[1].exponent != -1 || !count || count->isMean != sum->isMean)
    return std::nullopt;
  if (Value terms = divideOut(b, sum->terms, count->terms))
    return WeightedMean{terms, count->terms};
  return std::nullopt;
}

/// Where the modes have different losses, most terms are in both.
static std::vector<ModalTerm> listTerms(const Formula &loss) {
  bool differs = loss.is<ModeOp>();
  Polynomial training = Polynomial::expand(differs ? loss[0] : loss);
  Polynomial evaluation = differs ? Polynomial::expand(loss[1]) : training;
  std::vector<ModalTerm> terms;
  for (const Polynomial::Term &term : training.getTerms())
    terms.push_back({term.powers, float(term.coefficient)});
  for (const Polynomial::Term &term : evaluation.getTerms()) {
    auto same = llvm::find_if(terms, [&](const ModalTerm &known) {
      return std::ranges::is_permutation(known.powers, term.powers);
    });
    (same == terms.end() ? terms.emplace_back(ModalTerm{term.powers}) : *same)
        .evaluation = float(term.coefficient);
  }
  return terms;
}

LogicalResult oslo::findWeightedMeans(LossOp loss) {
  Origins origins(loss.getParentOp());
  TensorBuilder b(loss);
  SmallVector<Value> terms, weights;
  for (const ModalTerm &term : listTerms(getElement(loss.getTerms().front()))) {
    std::optional<WeightedMean> mean = matchWeightedMean(b, term.powers);
    if (!mean || (mean->weights && origins.hasParameter(mean->weights)))
      return failure();
    terms.push_back(b.map(mean->terms, [&](ScalarBuilder &s) {
      auto scale = [&](float factor) {
        return factor == 1 ? s[0] : factor == 0 ? s.f32(0) : s[0] * factor;
      };
      Scalar trained = scale(term.training);
      return term.training == term.evaluation
                 ? trained
                 : trained.apply<ModeOp>(scale(term.evaluation));
    }));
    weights.push_back(mean->weights);
  }
  if (terms.empty())
    return failure();

  if (llvm::count(weights, Value()) == std::ssize(weights))
    weights.clear();
  for (auto [own, like] : llvm::zip(weights, terms))
    if (!own)
      own = b.splat(getTensorType(like), 1);
  loss.getTermsMutable().assign(terms);
  loss.getWeightsMutable().assign(weights);
  return success();
}
