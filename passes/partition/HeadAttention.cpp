//===- HeadAttention.cpp - Attention on a share of the heads --------------===//
//
// After DeepSpeed-Ulysses (Jacobs et al., 2023): all-to-alls give each rank the
// whole sequence for some heads, and take the results back.
//
//===----------------------------------------------------------------------===//

#include "passes/partition/SplitAttention.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace oslo;

namespace {
/// Each key head is made into `copies` heads, which share out its group. Heads
/// of zeros then fill up the last ranks.
class HeadExchange {
public:
  HeadExchange(const SplitAttention &attention, Value query);

  Value toHeads(Value local, StringRef term);
  Value toSequence(Value local, StringRef term);

private:
  Value copyHeads(Value local, StringRef term);
  Value joinCopies(Value local, StringRef term);
  Attribute describe(StringRef term) const;

  const SplitAttention &attention;
  TensorBuilder &b;
  Resharder &resharder;
  int64_t ranks, heads, group, copies = 1;
};
} // namespace

/// What has no heads, such as a mask, is needed whole.
static char pickSplit(StringRef term) {
  if (!term.contains('h'))
    return 0;
  return term.contains('q') ? 'q' : 'k';
}

/// With an index for the copies behind that of the heads.
static std::string withCopies(StringRef term) {
  return term.str().insert(term.find('h') + 1, "c");
}

HeadExchange::HeadExchange(const SplitAttention &attention, Value query)
    : attention(attention), b(attention.builder.b),
      resharder(attention.builder.resharder), ranks(attention.getRanks()) {
  ArrayRef<int64_t> shape = getTensorType(query).getShape();
  heads = shape[2];
  group = shape.size() == 5 ? shape[3] : 1;
  // A bias that all heads share could not follow a group that is shared out.
  if (llvm::any_of(attention.form.operands, [](StringRef term) {
        return term.contains('g') && !term.contains('h');
      }))
    return;
  auto getWork = [&](int64_t count) {
    return llvm::divideCeilSigned(heads * count, ranks) * (group / count);
  };
  for (int64_t count = 2; count <= group; ++count)
    if (group % count == 0 && getWork(count) < getWork(copies))
      copies = count;
}

Attribute HeadExchange::describe(StringRef term) const {
  return b.getStringAttr("heads " + term + " " + Twine(attention.axes) + " " +
                         Twine(copies));
}

Value HeadExchange::copyHeads(Value local, StringRef term) {
  size_t dim = term.find('h');
  if (copies == 1)
    return local;
  if (term.contains('g'))
    return reshapeDims(b, local, dim, 2, {heads * copies, group / copies});
  SmallVector<int64_t> shape(getTensorType(local).getShape());
  shape.insert(shape.begin() + dim + 1, copies);
  local = b.map(Indices::join(term, withCopies(term)), local,
                getTensorType(local).clone(shape),
                [](ScalarBuilder &s) { return s[0]; });
  return reshapeDims(b, local, dim, 2, heads * copies);
}

Value HeadExchange::joinCopies(Value local, StringRef term) {
  size_t dim = term.find('h');
  if (copies == 1)
    return local;
  if (term.contains('g'))
    return reshapeDims(b, local, dim, 2, {heads, group});
  Value sum =
      b.reduce(Reduction::Sum, Indices::join(StringRef(withCopies(term)), term),
               reshapeDims(b, local, dim, 1, {heads, copies}));
  return b.convert(sum, getElementTypeOrSelf(local));
}

Value HeadExchange::toHeads(Value local, StringRef term) {
  char index = pickSplit(term);
  if (!index)
    return local;
  Value &known = attention.builder.getExchanged(local, describe(term));
  if (known)
    return known;
  auto cut = int64_t(term.find('h')), joined = int64_t(term.find(index));
  local = b.pad(copyHeads(local, term), cut, /*start=*/0,
                llvm::divideCeilSigned(heads * copies, ranks) * ranks);
  return known = b.slice(resharder.allToAll(local, attention.axes, cut, joined),
                         joined, /*start=*/0, attention.getLength(index));
}

Value HeadExchange::toSequence(Value local, StringRef term) {
  char index = pickSplit(term);
  if (!index)
    return local;
  auto cut = int64_t(term.find(index)), joined = int64_t(term.find('h'));
  Value padded =
      b.pad(local, cut, /*start=*/0, attention.getShardLength(index) * ranks);
  Value result = joinCopies(
      b.slice(resharder.allToAll(padded, attention.axes, cut, joined), joined,
              /*start=*/0, heads * copies),
      term);
  // The gradient takes the output and its log-sum-exp as they were.
  if (isa<AttentionOp>(attention.choice.op))
    attention.builder.getExchanged(result, describe(term)) = local;
  return result;
}

FailureOr<Shards> oslo::attendByHeads(const SplitAttention &attention) {
  FailureOr<SmallVector<Value>> operands = attention.buildOperands(pickSplit);
  if (failed(operands))
    return failure();
  HeadExchange exchange(attention, operands->front());
  for (auto [operand, term] :
       llvm::zip_equal(*operands, attention.form.operands))
    operand = exchange.toHeads(operand, term);
  // A single head also hides the axes that split the heads before.
  if (getTensorType(operands->front()).getDimSize(2) == 1)
    attention.builder.thinAxes |=
        attention.choice.getAxes(attention.choice.rule.operands[0][2]);
  SmallVector<Value> results(attention.clone(*operands)->getResults());
  for (auto [result, term] : llvm::zip_equal(results, attention.form.results))
    result = exchange.toSequence(result, term);
  return attention.describeResults(pickSplit, results);
}
