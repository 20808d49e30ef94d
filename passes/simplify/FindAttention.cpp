//===- FindAttention.cpp - Attention from its products and softmax --------===//

#include "dialects/oslo/Segment.h"
#include "dialects/oslo/Source.h"
#include "passes/simplify/CleanUp.h"
#include "passes/simplify/Dataflow.h"
#include "passes/simplify/Scores.h"
#include "passes/simplify/View.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Pass/Pass.h"
#include "llvm/ADT/StringExtras.h"

namespace oslo {
#define GEN_PASS_DEF_FINDATTENTIONPASS
#include "passes/simplify/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

/// The deepest head that every back end has a tiled kernel for.
constexpr int64_t kMaxHeadDepth = 256;

/// Indices for what a product sums over, and for the values' features.
constexpr StringLiteral kDepthIndices = "ABCDEFGHIJKL";
constexpr StringLiteral kValueIndices = "MNOPQRSTUVWX";

namespace {

/// Layers share their masks, and a long one takes a while to check.
class BandCache {
public:
  std::optional<Band> get(MapOp mask) {
    for (auto [other, band] : known)
      if (OperationEquivalence::isEquivalentTo(
              other, mask, OperationEquivalence::IgnoreLocations))
        return band;
    return known.emplace_back(mask, Band::of(mask)).second;
  }

private:
  SmallVector<std::pair<MapOp, std::optional<Band>>> known;
};

/// One softmax and what surrounds it. The scores' indices are 'a', 'b' and so
/// on, and the last is that of the keys.
class AttentionMatch {
public:
  explicit AttentionMatch(SoftmaxOp softmax)
      : softmax(softmax), b(softmax), space(b), expression(softmax.getLoc()),
        all(space.add(softmax.getType().getShape())), keys(1, all.back()) {}

  /// Beside `readers`, other ops may read the softmax, which then stays.
  bool match(const DenseSet<Operation *> &readers) {
    return matchScores() && matchValues(readers) && assignRoles();
  }
  void rewrite(BandCache &bands);

private:
  bool matchScores();
  bool matchValues(const DenseSet<Operation *> &readers);
  bool assignRoles();

  std::string getIndices(Value scalar) const;
  Value takeAll(function_ref<bool(Value)> isTaken);
  Band takeBand(BandCache &bands);
  Value takeKeyMask();
  bool isMirrored(Value ofKey, Value ofQuery) const;
  Value takeDocuments();
  bool mayHideRows(bool hasMask, const Band &band) const;
  std::pair<Value, StringAttr> buildBias();
  Value merge(const Named &tensor, ArrayRef<StringRef> groups);
  Value build(Value scalar, StringRef term);

  SoftmaxOp softmax;
  TensorBuilder b;
  IndexSpace space;
  Expression expression;
  std::string all, keys;
  /// The indices that make up each dimension of `oslo.attention`.
  std::string batch, queries, heads, group, depth, features;
  Scores scores;
  Named query, key, value, output;
  DropoutOp dropout;
  ContractOp mixing;
};

} // namespace

//===----------------------------------------------------------------------===//
// Matching
//===----------------------------------------------------------------------===//

bool AttentionMatch::matchScores() {
  std::optional<Scores> found =
      Scores::read(expression, softmax.getInput(), all);
  if (!found)
    return false;
  scores = *found;
  auto product = scores.product.value.getDefiningOp<ContractOp>();
  Indices indices = product.getParsedIndices();
  std::string summed = dropIndices(indices.operands[0], indices.result);
  depth = kDepthIndices.take_front(summed.size());
  auto rename = [&](unsigned side) {
    Named named{product->getOperand(side),
                renameIndices(indices.operands[side],
                              indices.result.str() + summed,
                              scores.product.term + depth)};
    space.add(named);
    return named;
  };
  query = rename(0);
  key = rename(1);
  if (StringRef(query.term).contains(keys))
    std::swap(query, key);
  return !StringRef(query.term).contains(keys);
}

bool AttentionMatch::matchValues(const DenseSet<Operation *> &readers) {
  OpOperand *weights = getOnlyUse(softmax, readers);
  dropout = weights ? dyn_cast<DropoutOp>(weights->getOwner()) : nullptr;
  if (dropout)
    weights = getOnlyUse(dropout, readers);
  mixing = weights ? dyn_cast<ContractOp>(weights->getOwner()) : nullptr;
  if (!mixing)
    return false;
  unsigned side = weights->getOperandNumber();
  Indices indices = mixing.getParsedIndices();
  StringRef weighing = indices.operands[side];
  std::string own = dropIndices(indices.operands[1 - side], weighing);
  features = kValueIndices.take_front(own.size());
  auto rename = [&](StringRef term) {
    return renameIndices(term, weighing.str() + own, all + features);
  };
  value = {mixing->getOperand(1 - side), rename(indices.operands[1 - side])};
  output = {mixing, rename(indices.result)};
  space.add(value);
  int64_t size = llvm::product_of(space.getShape(depth));
  return dropIndices(all, output.term) == keys && size <= kMaxHeadDepth &&
         size == llvm::product_of(space.getShape(features));
}

bool AttentionMatch::assignRoles() {
  std::string own = dropIndices(query.term, key.term);
  if (own.empty() || !keepIndices(own, value.term).empty())
    return false;
  // Any of them will do for the queries, but masks go by the sequence.
  auto rank = [&](char index) {
    int64_t extent = space.getExtent(index);
    return std::pair(extent == space.getExtent(keys[0]), extent);
  };
  queries = *llvm::max_element(
      own, [&](char x, char y) { return rank(x) < rank(y); });
  group = dropIndices(own, queries);

  std::string shared = dropIndices(key.term, keys + depth);
  batch = keepIndices(key.term.substr(0, 1), shared);
  heads = dropIndices(shared, batch);
  return true;
}

//===----------------------------------------------------------------------===//
// Masks and bias
//===----------------------------------------------------------------------===//

std::string AttentionMatch::getIndices(Value scalar) const {
  std::string used;
  for (const Named &leaf : expression.getLeaves(scalar))
    used += leaf.term;
  return keepIndices(all, used);
}

Value AttentionMatch::build(Value scalar, StringRef term) {
  return expression.build(
      b, scalar, term,
      RankedTensorType::get(space.getShape(term), scalar.getType()));
}

/// Each group of indices becomes one dimension.
Value AttentionMatch::merge(const Named &tensor, ArrayRef<StringRef> groups) {
  auto shape = llvm::map_to_vector(groups, [&](StringRef indices) {
    return llvm::product_of(space.getShape(indices));
  });
  return reshapeOnce(b, space.arrange(tensor, llvm::join(groups, "")), shape);
}

/// Removes some conditions, and gives a scalar that says if they all hold.
Value AttentionMatch::takeAll(function_ref<bool(Value)> isTaken) {
  ScalarBuilder &s = expression.getBuilder();
  Value joined;
  llvm::erase_if(scores.conditions, [&](Scores::Condition each) {
    if (!isTaken(each.holds))
      return false;
    joined = joined ? (s.wrap(joined) & s.wrap(each.holds)).get() : each.holds;
    return true;
  });
  return joined;
}

Band AttentionMatch::takeBand(BandCache &bands) {
  SmallVector<Scores::Condition> before = scores.conditions;
  Value holds = takeAll([&](Value scalar) {
    return keepIndices(getIndices(scalar), queries + keys) ==
               getIndices(scalar) &&
           StringRef(getIndices(scalar)).contains(queries) &&
           llvm::all_of(expression.getLeaves(scalar), [](const Named &leaf) {
             return leaf.value.getDefiningOp<IotaOp>();
           });
  });
  if (holds)
    if (std::optional<Band> band =
            bands.get(build(holds, queries + keys).getDefiningOp<MapOp>()))
      return *band;
  scores.conditions = before;
  return {};
}

Value AttentionMatch::takeKeyMask() {
  Value holds = takeAll([&](Value scalar) {
    return dropIndices(getIndices(scalar), batch) == keys;
  });
  if (!holds)
    return nullptr;
  ScalarBuilder &s = expression.getBuilder();
  auto test = holds.getDefiningOp<arith::CmpIOp>();
  bool testsForZero = test && test.getLhs().getType().isInteger(32) &&
                      test.getPredicate() == arith::CmpIPredicate::ne &&
                      matchPattern(test.getRhs(), m_Zero());
  Value mask =
      testsForZero ? test.getLhs() : s.wrap(holds).to(s.getI32Type()).get();
  return merge({build(mask, batch + keys), batch + keys}, {batch, keys});
}

/// Whether one formula gives both, read at the key and at the query.
bool AttentionMatch::isMirrored(Value ofKey, Value ofQuery) const {
  const Named *keyLeaf = expression.getLeaf(ofKey);
  const Named *queryLeaf = expression.getLeaf(ofQuery);
  if (keyLeaf || queryLeaf)
    return keyLeaf && queryLeaf && keyLeaf->value == queryLeaf->value &&
           renameIndices(keyLeaf->term, keys, queries) == queryLeaf->term;
  return OperationEquivalence::isEquivalentTo(
      ofKey.getDefiningOp(), ofQuery.getDefiningOp(),
      [&](Value left, Value right) { return success(isMirrored(left, right)); },
      /*markEquivalent=*/nullptr, OperationEquivalence::IgnoreLocations);
}

Value AttentionMatch::takeDocuments() {
  Value documents;
  takeAll([&](Value scalar) {
    auto test = scalar.getDefiningOp<arith::CmpIOp>();
    if (documents || !test || test.getPredicate() != arith::CmpIPredicate::eq ||
        !test.getLhs().getType().isInteger(32))
      return false;
    Value ofQuery = test.getLhs(), ofKey = test.getRhs();
    if (StringRef(getIndices(ofQuery)).contains(keys))
      std::swap(ofQuery, ofKey);
    if (dropIndices(getIndices(ofKey), batch) == keys &&
        isMirrored(ofKey, ofQuery))
      documents = ofKey;
    return documents != nullptr;
  });
  if (!documents)
    return nullptr;
  return merge({build(documents, batch + keys), batch + keys}, {batch, keys});
}

/// Whether padding at the end of a sample can leave a query with no key. The
/// band, the mask and the documents have been taken.
bool AttentionMatch::mayHideRows(bool hasMask, const Band &band) const {
  return (hasMask && band.window) ||
         llvm::any_of(scores.conditions, [&](Scores::Condition each) {
           std::string indices = getIndices(each.holds);
           return StringRef(indices).contains(queries) &&
                  (hasMask || !keepIndices(indices, batch).empty());
         });
}

/// Of the addends and the conditions that are left; null if there are none.
std::pair<Value, StringAttr> AttentionMatch::buildBias() {
  if (scores.addends.empty() && scores.conditions.empty())
    return {};
  ScalarBuilder &s = expression.getBuilder();
  Scalar sum = scores.addends.empty() ? s.f32(0) : s.wrap(scores.addends[0]);
  for (size_t at = 1; at < scores.addends.size(); ++at)
    sum = sum + s.wrap(scores.addends[at]);
  for (auto [holds, fill] : scores.conditions)
    sum = s.wrap(holds).select(sum, s.f32(fill));

  std::string used = getIndices(sum.get()) + keys, names;
  SmallVector<StringRef> groups;
  StringRef roles[] = {batch, heads, group, queries, keys};
  for (auto [name, indices] : llvm::zip_equal(StringRef("bhgqk"), roles))
    if (!keepIndices(indices, used).empty()) {
      names += name;
      groups.push_back(indices);
    }
  std::string term = llvm::join(groups, "");
  return {merge({build(sum.get(), term), term}, groups),
          b.getStringAttr(names)};
}

//===----------------------------------------------------------------------===//
// The pass
//===----------------------------------------------------------------------===//

void AttentionMatch::rewrite(BandCache &bands) {
  b.setInsertionPoint(mixing);
  SmallVector<StringRef> perQuery{batch, queries, heads};
  if (!group.empty())
    perQuery.push_back(group);
  std::string rows = llvm::join(perQuery, "");
  perQuery.push_back(depth);
  Value queryHeads = merge(query, perQuery);
  Value keyHeads = merge(key, {batch, keys, heads, depth});
  Value valueHeads = merge(value, {batch, keys, heads, features});

  bool hidesFinitely =
      llvm::any_of(scores.conditions, [](Scores::Condition each) {
        return std::isfinite(each.fill);
      });
  Band band = takeBand(bands);
  Value mask = takeKeyMask(), documents = takeDocuments();
  // Such a row averages values, where `oslo.attention` would yield zeros.
  if (hidesFinitely && mayHideRows(bool(mask), band))
    return;
  auto [bias, biasIndices] = buildBias();
  ArrayRef<int64_t> shape = getTensorType(queryHeads).getShape().drop_back();
  Value rowKeys;
  if (dropout)
    rowKeys = RandomKeysOp::create(
        b, RankedTensorType::get(shape, b.getI32Type()), dropout.getSite());

  auto attention = AttentionOp::create(
      b, queryHeads.getType(), RankedTensorType::get(shape, b.getF32Type()),
      queryHeads, keyHeads, valueHeads, mask, documents, bias, rowKeys,
      APFloat(float(scores.scale)), band.causal,
      dropout ? dropout.getRate() : APFloat(0.0F), band.window, biasIndices,
      /*ring=*/nullptr);
  if (StringRef name = Source(mixing).givenName; !name.empty())
    setGivenName(attention, name);
  Value result =
      reshapeOnce(b, attention.getOutput(), space.getShape(rows + features));
  mixing.replaceAllUsesWith(
      space.arrange({result, rows + features}, output.term));
}

namespace {
struct FindAttentionPass
    : oslo::impl::FindAttentionPassBase<FindAttentionPass> {
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model))
      return signalPassFailure();
    BandCache bands;
    DenseSet<Operation *> training = findTrainingOps(*model);
    for (SoftmaxOp softmax : llvm::to_vector(model->getOps<SoftmaxOp>()))
      if (AttentionMatch attention(softmax);
          softmax.getType().getElementType().isF32() &&
          attention.match(training))
        attention.rewrite(bands);
    cleanUp(*model);
  }
};
} // namespace
