//===- Scores.cpp - The scale, masks and bias of attention ----------------===//

#include "passes/simplify/Scores.h"

#include "passes/simplify/Ranges.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace oslo;

//===----------------------------------------------------------------------===//
// Scores
//===----------------------------------------------------------------------===//

/// Models hide a score with anything from this down to minus infinity.
constexpr double kHidden = -1e4;

static std::optional<double> getConstant(Value scalar) {
  APFloat number(0.0F);
  if (!matchPattern(scalar, m_ConstantFloat(&number)))
    return std::nullopt;
  return number.convertToDouble();
}

namespace {

/// Each method takes a scalar that counts `factor` times in the scores.
class ScoresReader {
public:
  ScoresReader(Expression &expression, Named product)
      : expression(expression), s(expression.getBuilder()) {
    scores.product = std::move(product);
  }

  bool readScore(Value scalar, double factor);

  Scores scores;

private:
  bool hasProduct(Value scalar) const;
  bool peel(Value &scalar, double &factor);
  void readAddend(Value scalar, double factor);
  void readCondition(Value scalar, bool wanted, double fill);

  Expression &expression;
  ScalarBuilder &s;
};

} // namespace

bool ScoresReader::hasProduct(Value scalar) const {
  return llvm::any_of(expression.getLeaves(scalar), [&](const Named &leaf) {
    return leaf.value == scores.product.value;
  });
}

/// Takes off a constant factor, or a step that only hides scores.
bool ScoresReader::peel(Value &scalar, double &factor) {
  Operation *op = scalar.getDefiningOp();
  if (!op || op->getNumOperands() < 2)
    return false;
  Value first = op->getOperand(0), last = op->getOperands().back();
  auto hides = [&](Value operand) {
    return getConstant(operand).value_or(0) * factor <= kHidden;
  };
  if (isa<arith::SelectOp>(op) && !hasProduct(first)) {
    Value ifTrue = op->getOperand(1);
    bool wanted = hides(last);
    if (!wanted && !hides(ifTrue))
      return false;
    readCondition(first, wanted,
                  getConstant(wanted ? last : ifTrue).value_or(0) * factor);
    scalar = wanted ? ifTrue : last;
    return true;
  }
  // Folding has put the constant of a commutative op last.
  std::optional<double> constant = getConstant(last);
  if (constant && *constant != 0 && isa<arith::MulFOp, arith::DivFOp>(op))
    factor *= isa<arith::MulFOp>(op) ? *constant : 1 / *constant;
  else if (!isa<arith::MaximumFOp, arith::MaxNumFOp>(op) || !hides(last))
    return false;
  scalar = first;
  return true;
}

bool ScoresReader::readScore(Value scalar, double factor) {
  while (peel(scalar, factor)) {
  }
  if (const Named *leaf = expression.getLeaf(scalar)) {
    scores.scale = factor;
    return leaf->value == scores.product.value &&
           leaf->term == scores.product.term && factor > 0;
  }
  Operation *op = scalar.getDefiningOp();
  if (!isa<arith::AddFOp, arith::SubFOp>(op))
    return false;
  Value main = op->getOperand(0), other = op->getOperand(1);
  if (isa<arith::AddFOp>(op) && hasProduct(other))
    std::swap(main, other);
  if (hasProduct(other))
    return false;
  readAddend(other, isa<arith::AddFOp>(op) ? factor : -factor);
  return readScore(main, factor);
}

void ScoresReader::readAddend(Value scalar, double factor) {
  while (peel(scalar, factor)) {
  }
  // A softmax does not notice what is added to all of its scores.
  if (getConstant(scalar))
    return;
  if (auto sum = scalar.getDefiningOp<arith::AddFOp>()) {
    readAddend(sum.getLhs(), factor);
    return readAddend(sum.getRhs(), factor);
  }
  // As in (1 - mask) * -1e9.
  auto complement = scalar.getDefiningOp<arith::SubFOp>();
  bool wanted = complement && getConstant(complement.getLhs()) == 1;
  auto flag =
      (wanted ? complement.getRhs() : scalar).getDefiningOp<arith::UIToFPOp>();
  if (factor <= kHidden && flag && flag.getIn().getType().isInteger(1))
    return readCondition(flag.getIn(), wanted, factor);
  scores.addends.push_back(factor == 1 ? scalar
                                       : (s.wrap(scalar) * factor).get());
}

/// Scores are hidden unless `scalar` is as `wanted`.
void ScoresReader::readCondition(Value scalar, bool wanted, double fill) {
  Operation *op = scalar.getDefiningOp();
  if (wanted ? matchPattern(scalar, m_One()) : matchPattern(scalar, m_Zero()))
    return;
  if (isa_and_present<arith::XOrIOp>(op) &&
      matchPattern(op->getOperand(1), m_One()))
    return readCondition(op->getOperand(0), !wanted, fill);
  // Flax keeps its masks as floats.
  if (auto test = dyn_cast_if_present<arith::CmpFOp>(op);
      test && test.getPredicate() == arith::CmpFPredicate::OEQ &&
      getConstant(test.getRhs()) == 0)
    if (auto flag = test.getLhs().getDefiningOp<arith::UIToFPOp>();
        flag && flag.getIn().getType().isInteger(1))
      return readCondition(flag.getIn(), !wanted, fill);
  if (wanted ? isa_and_present<arith::AndIOp>(op)
             : isa_and_present<arith::OrIOp>(op)) {
    for (Value operand : op->getOperands())
      readCondition(operand, wanted, fill);
    return;
  }
  scores.conditions.push_back(
      {wanted ? scalar : (~s.wrap(scalar)).get(), fill});
}

std::optional<Scores> Scores::read(Expression &expression, Value input,
                                   StringRef term) {
  Value scalar =
      expression.read({input, term.str()}, [](MapOp) { return true; });
  for (const Named &leaf : expression.getLeaves(scalar)) {
    if (!leaf.value.getDefiningOp<ContractOp>() || !leaf.value.hasOneUse() ||
        leaf.term.size() != term.size())
      continue;
    if (ScoresReader reader(expression, leaf); reader.readScore(scalar, 1))
      return reader.scores;
  }
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Band
//===----------------------------------------------------------------------===//

std::optional<Band> Band::of(MapOp mask) {
  Indices indices = mask.getParsedIndices();
  int64_t queries = mask.getType().getDimSize(0);
  int64_t keys = mask.getType().getDimSize(1);
  auto areAll = [&](bool seen, int64_t query, int64_t first, int64_t last) {
    SmallVector<Interval> operands;
    for (StringRef term : indices.operands)
      operands.push_back(term == indices.result.take_front()
                             ? Interval{query, query}
                             : Interval{first, last});
    return first > last || evaluate(mask, operands) == Interval{seen, seen};
  };

  // Two rows tell which band it could be, and then every row has to agree.
  Band band{.causal = areAll(false, 0, 1, 1)};
  for (int64_t key = keys - 2; queries == keys && key >= 0; --key) {
    if (areAll(false, queries - 1, key, key)) {
      band.window = queries - 1 - key;
      break;
    }
  }
  int64_t reach = band.window ? band.window - 1 : std::max(queries, keys);
  for (int64_t query = 0; query < queries; ++query) {
    int64_t first = std::max<int64_t>(query - reach, 0);
    int64_t last = std::min(band.causal ? query : query + reach, keys - 1);
    if (!areAll(false, query, 0, first - 1) ||
        !areAll(true, query, first, last) ||
        !areAll(false, query, last + 1, keys - 1))
      return std::nullopt;
  }
  return band;
}
