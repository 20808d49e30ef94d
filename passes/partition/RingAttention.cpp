//===- RingAttention.cpp - Attention one block of keys at a time ----------===//
//
// After Liu et al., "Ring Attention with Blockwise Transformers" (2023). The
// next keys and values are sent for before each block's kernel, and arrive
// beside it. A block's gradients do not follow their keys round the ring, where
// they would have to be f32: they go straight home, and are summed there.
//
//===----------------------------------------------------------------------===//

#include "dialects/oslo/Names.h"
#include "passes/codegen/fuse/InPlace.h"
#include "passes/codegen/fuse/Outline.h"
#include "passes/partition/SplitAttention.h"
#include "passes/partition/Stripes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace oslo;

namespace {
class Ring {
public:
  explicit Ring(const SplitAttention &attention);

  void loadOperands(ValueRange shards);
  SmallVector<Value> attend();
  SmallVector<Value> differentiate();
  Value toShard(Value result, StringRef term) const;

private:
  Stripes getStripes(char index) const {
    return {attention.builder, attention.axes, attention.getShardLength(index)};
  }
  bool needsStripes() const;
  void findDistances();
  Value orderKeys(Value whole, int64_t dim) const;
  Value buildPaddingMask() const;
  Value asPart(Value value) const;
  Operation *buildBlock(size_t hop);
  Value addBiasGrad(Value sum, Value block, size_t hop) const;

  const SplitAttention &attention;
  const AttentionForm &form;
  TensorBuilder &b;
  Resharder &resharder;
  int64_t ranks;
  bool isStriped;
  /// Of the keys of each hop.
  SmallVector<int64_t> distances;
  /// Those of the next block.
  SmallVector<Value> operands;
  /// For keys that have padding but no mask.
  Value paddingMask;
};
} // namespace

/// A mask, documents and a bias do not travel, so they have all the keys.
static char pickOperandSplit(StringRef term) {
  if (term.contains('q'))
    return 'q';
  return term.contains('d') ? 'k' : '\0';
}

static char pickResultSplit(StringRef term) {
  return term.contains('q') ? 'q' : 'k';
}

Ring::Ring(const SplitAttention &attention)
    : attention(attention), form(attention.form), b(attention.builder.b),
      resharder(attention.builder.resharder), ranks(attention.getRanks()),
      isStriped(needsStripes()) {
  findDistances();
}

/// Under a short window, contiguous shards have about equal work, and need only
/// their neighbours' keys. A token or less for each rank is not worth dealing.
bool Ring::needsStripes() const {
  int64_t keys = attention.getLength('k');
  if (!form.causal || (form.window && 2 * form.window <= keys))
    return false;
  int64_t ofQueries = attention.getShardLength('q');
  int64_t ofKeys = attention.getShardLength('k');
  if (std::min(ofQueries, ofKeys) <= ranks)
    return false;
  // Padding keeps the order of one sequence's tokens, but not their distances.
  return (ofQueries % ranks == 0 && ofKeys % ranks == 0) ||
         (!form.window && attention.getLength('q') == keys);
}

void Ring::findDistances() {
  int64_t reach = ranks;
  if (form.window && !isStriped)
    reach =
        llvm::divideCeilSigned(form.window - 1, attention.getShardLength('k'));
  distances.push_back(0);
  for (int64_t distance = ranks - 1; distance > 0; --distance)
    if (ranks - distance <= reach || (!form.causal && distance <= reach))
      distances.push_back(distance);
}

//===----------------------------------------------------------------------===//
// Into the ring and out of it
//===----------------------------------------------------------------------===//

/// Gives the keys of one rank after another, with zeros as their padding.
Value Ring::orderKeys(Value whole, int64_t dim) const {
  whole = b.pad(whole, dim, /*start=*/0, ranks * attention.getShardLength('k'));
  return isStriped ? getStripes('k').dealAll(whole, dim) : whole;
}

Value Ring::buildPaddingMask() const {
  ArrayRef<int64_t> key = getTensorType(operands[1]).getShape();
  int64_t length = attention.getLength('k');
  if (key[1] * ranks == length)
    return nullptr;
  auto type = RankedTensorType::get({key[0], length}, b.getI32Type());
  return orderKeys(b.splat(type, 1), /*dim=*/1);
}

void Ring::loadOperands(ValueRange shards) {
  for (auto [shard, term] : llvm::zip_equal(shards, form.operands)) {
    Value &operand = operands.emplace_back(shard);
    char index = pickOperandSplit(term);
    if (index && isStriped)
      operand = getStripes(index).deal(operand, int64_t(term.find(index)));
    if (index != 'k' && term.back() == 'k')
      operand = orderKeys(operand, std::ssize(term) - 1);
  }
  if (!form.masked)
    paddingMask = buildPaddingMask();
}

Value Ring::toShard(Value result, StringRef term) const {
  char index = pickResultSplit(term);
  if (index == 'q' && term.contains('k')) {
    int64_t dim = std::ssize(term) - 1;
    result =
        b.slice(isStriped ? getStripes('k').collectAll(result, dim) : result,
                dim, /*start=*/0, attention.getLength('k'));
  }
  return isStriped
             ? getStripes(index).collect(result, int64_t(term.find(index)))
             : result;
}

//===----------------------------------------------------------------------===//
// Blocks
//===----------------------------------------------------------------------===//

/// So that a policy for the keys does not keep those of every rank.
Value Ring::asPart(Value value) const {
  Operation *op = value.getDefiningOp();
  op->removeDiscardableAttr(kNameAttr);
  if (StringAttr name = getActivationName(attention.choice.op))
    op->setAttr(kPartOfAttr, name);
  return value;
}

Operation *Ring::buildBlock(size_t hop) {
  SmallVector<Value> current = operands;
  if (hop + 1 < distances.size())
    for (Value &operand : MutableArrayRef(operands).slice(1, 2))
      operand = asPart(resharder.rotate(operand, attention.axes,
                                        distances[hop + 1] - distances[hop]));

  auto ring = RingAttr::get(
      b.getContext(), AxesAttr::get(b.getContext(), attention.axes), ranks,
      distances[hop], isStriped ? attention.getShardLength('k') : 0);
  auto makeBlock = [&](auto block) {
    block.setRingAttr(ring);
    block.setWindow(form.window);
    if (paddingMask)
      block.getMaskMutable().assign(paddingMask);
  };
  Operation *op = attention.clone(current);
  if (auto forward = dyn_cast<AttentionOp>(op))
    makeBlock(forward);
  else
    makeBlock(cast<AttentionGradOp>(op));
  asPart(op->getResult(0));
  return op;
}

/// Makes a kernel of a map. The fuser would else put off a whole chain of sums
/// until its last term, and keep the results of all blocks until then.
static Value computeNow(Value map) {
  FusionOp kernel = codegen::replaceByFusion(map.getDefiningOp(), map);
  kernel->setAttr(kInPlaceAttr, UnitAttr::get(kernel.getContext()));
  return kernel.getResult(0);
}

//===----------------------------------------------------------------------===//
// Forward
//===----------------------------------------------------------------------===//

namespace {
/// The sums of two sets of keys' weights, on a common scale.
struct Weights {
  Weights(Scalar firstLogSum, Scalar secondLogSum)
      : peak(firstLogSum.max(secondLogSum)),
        seesNone(peak.equals(peak.like(-INFINITY))),
        first(seesNone.select(peak.like(0), firstLogSum - peak).exp()),
        second(seesNone.select(peak.like(0), secondLogSum - peak).exp()) {}

  Scalar peak, seesNone, first, second;
};
} // namespace

SmallVector<Value> Ring::attend() {
  StringRef vectors = form.results[0], rows = form.results[1];
  std::string indices = Indices::join({vectors, vectors, rows, rows}, vectors);
  Operation *own = buildBlock(0);
  Value output = own->getResult(0), logSum = own->getResult(1);
  for (size_t hop = 1; hop < distances.size(); ++hop) {
    Operation *block = buildBlock(hop);
    bool isLast = hop + 1 == distances.size();
    output = b.map(
        indices, {output, block->getResult(0), logSum, block->getResult(1)},
        [](ScalarBuilder &s) {
          Weights weights(s[2], s[3]);
          Scalar total = weights.first + weights.second;
          return s[0] * (weights.first / total) +
                 s[1] * (weights.second / total);
        },
        isLast ? getElementTypeOrSelf(operands[0]) : b.getF32Type());
    logSum = b.map({logSum, block->getResult(1)}, [](ScalarBuilder &s) {
      Weights weights(s[0], s[1]);
      return weights.peak +
             (weights.first + weights.second).apply<math::LogOp>();
    });
    if (!isLast) {
      output = computeNow(output);
      logSum = computeNow(logSum);
    }
  }
  if (Attribute name = attention.choice.op->getDiscardableAttr(kNameAttr)) {
    output.getDefiningOp()->removeDiscardableAttr(kPartOfAttr);
    output.getDefiningOp()->setAttr(kNameAttr, name);
  }
  return {output, b.map(logSum, [](ScalarBuilder &s) {
            return s[0].equals(s.f32(-INFINITY)).select(s.f32(0), s[0]);
          })};
}

//===----------------------------------------------------------------------===//
// Backward
//===----------------------------------------------------------------------===//

/// Of a bias with a row for each query, which has the keys of all ranks.
Value Ring::addBiasGrad(Value sum, Value block, size_t hop) const {
  int64_t keys = getTensorType(block).getShape().back();
  Value positions = b.map(b.iota(keys), [&](ScalarBuilder &s) {
    Scalar rank = resharder.getShardIndex(s, attention.axes);
    Scalar owner =
        (rank + double(distances[hop])).apply<arith::RemSIOp>(s.i32(ranks));
    return s[0] + owner * double(keys);
  });
  return b.scatter(Reduction::Sum, block, positions, ranks * keys,
                   getTensorType(block).getRank() - 1, /*batch=*/0, sum);
}

SmallVector<Value> Ring::differentiate() {
  SmallVector<Value> sums(form.results.size()), onTheWay(sums.size());
  auto add = [&](Value &sum, Value term, bool isLast) {
    if (!sum) {
      sum = term;
      return;
    }
    sum = b.map(
        {sum, term}, [](ScalarBuilder &s) { return s[0] + s[1]; },
        isLast ? getElementTypeOrSelf(term) : b.getF32Type());
    if (!isLast)
      sum = computeNow(sum);
  };
  for (size_t hop = 0; hop < distances.size(); ++hop) {
    for (auto [grad, term, sum, sent] : llvm::zip_equal(
             buildBlock(hop)->getResults(), form.results, sums, onTheWay)) {
      bool hasQueries = StringRef(term).contains('q');
      if (hasQueries && term.back() == 'k') {
        sum = addBiasGrad(sum, grad, hop);
      } else if (hasQueries) {
        add(sum, grad, /*isLast=*/hop + 1 == distances.size());
      } else {
        // What the last block sent has come home beside this one's kernel.
        if (sent)
          add(sum, sent, /*isLast=*/false);
        sent = resharder.rotate(grad, attention.axes, -distances[hop]);
      }
    }
  }
  for (auto [sum, sent] : llvm::zip_equal(sums, onTheWay))
    if (sent)
      add(sum, sent, /*isLast=*/true);
  return sums;
}

FailureOr<Shards> oslo::attendInRing(const SplitAttention &attention) {
  FailureOr<SmallVector<Value>> shards =
      attention.buildOperands(pickOperandSplit);
  if (failed(shards))
    return failure();
  Ring ring(attention);
  ring.loadOperands(*shards);
  SmallVector<Value> results = isa<AttentionOp>(attention.choice.op)
                                   ? ring.attend()
                                   : ring.differentiate();
  for (auto [result, term] : llvm::zip_equal(results, attention.form.results))
    result = ring.toShard(result, term);
  return attention.describeResults(pickResultSplit, results);
}
