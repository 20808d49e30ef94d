//===- ChoiceOps.cpp - Choosing among experts -----------------------------===//

#include "dialects/oslo/TensorBuilder.h"

using namespace mlir;
using namespace oslo;

//===----------------------------------------------------------------------===//
// TopKOp
//===----------------------------------------------------------------------===//

LogicalResult TopKOp::verify() {
  ArrayRef<int64_t> given = getScores().getType().getShape();
  ArrayRef<int64_t> found = getType().getShape();
  if (given.empty() || found.empty() ||
      given.drop_back() != found.drop_back() || found.back() > given.back())
    return emitOpError() << "takes " << getScores().getType() << " and yields "
                         << getType()
                         << ", wanted as many rows, and none longer";
  return success();
}

SmallVector<Value> TopKOp::buildGradients(TensorBuilder &b, Value grad,
                                          ArrayRef<bool> wanted) {
  return {Value()};
}

/// Each round takes two maxima of a row: the best score that ranks after the
/// last one taken, and the first position that has it. A position p is held as
/// width - p, so that 0 stands for none.
SmallVector<Value> TopKOp::expand(TensorBuilder &b) {
  std::string text = Indices::ofRank(getType().getRank());
  StringRef all = text, row = all.drop_back(), column = all.take_back();
  int64_t width = getScores().getType().getShape().back();
  Value marks = b.map(b.iota(width), [&](ScalarBuilder &s) {
    return (s.i32(width) - s[0]).toFloat();
  });
  auto takeMax = [&](ArrayRef<Value> operands, TensorBuilder::MapBody body) {
    SmallVector<StringRef> terms{all, column};
    terms.resize(operands.size(), row);
    return b.reduce(
        Reduction::Max, Indices::join(all, row),
        b.map(Indices::join(terms, all), operands, body, b.getF32Type()));
  };

  SmallVector<Value> known{getScores(), marks}, taken;
  auto isLeft = [&](ScalarBuilder &s) {
    return taken.empty() ? s[0].equals(s[0])
                         : (s[0] < s[2]) | (s[0].equals(s[2]) & (s[1] < s[3]));
  };
  while (std::ssize(taken) < getType().getShape().back()) {
    Value best = takeMax(known, [&](ScalarBuilder &s) {
      return isLeft(s).select(s[0], s.f32(-INFINITY));
    });
    known.push_back(best);
    Value mark = takeMax(known, [&](ScalarBuilder &s) {
      return (isLeft(s) & s[0].equals(s[known.size() - 1])).selectOrZero(s[1]);
    });
    known = {getScores(), marks, best, mark};
    taken.push_back(mark);
  }

  SmallVector<StringRef> terms(taken.size(), row);
  terms.push_back(column);
  unsigned count = taken.size();
  taken.push_back(b.iota(count));
  return {b.map(
      Indices::join(terms, all), taken,
      [&](ScalarBuilder &s) {
        Scalar mark = s[0];
        for (unsigned round = 1; round < count; ++round)
          mark = s[count].equals(s.i32(round)).select(s[round], mark);
        Scalar position = s.i32(width) - mark.to(s.getI32Type());
        return (s.f32(0) < mark).select(position, s.i32(-1));
      },
      b.getI32Type())};
}

//===----------------------------------------------------------------------===//
// DropOverflowOp
//===----------------------------------------------------------------------===//

LogicalResult DropOverflowOp::verify() {
  if (getType() != getChoices().getType() || getType().getRank() != 3)
    return emitOpError() << "takes " << getChoices().getType() << " and yields "
                         << getType()
                         << ", wanted one type of [batch, tokens, k]";
  if (getExperts() == 0 || getCapacity() == 0)
    return emitOpError() << "has " << getExperts() << " experts of capacity "
                         << getCapacity() << ", wanted both above 0";
  return success();
}

SmallVector<Value> DropOverflowOp::buildGradients(TensorBuilder &b, Value grad,
                                                  ArrayRef<bool> wanted) {
  return {Value()};
}

SmallVector<Value> DropOverflowOp::expand(TensorBuilder &b) {
  // A lookup unties the tokens from the model's sequence. Under sequence
  // parallelism, one collective of the choices then serves all steps of the
  // running count.
  auto untie = [&](Value choices) {
    return b.gather(choices, b.iota(getType().getDimSize(1)), /*dim=*/1);
  };
  Value choices = untie(getChoices());
  Value chosen =
      b.scatter(Reduction::Sum, b.splat(getType().clone(b.getF32Type()), 1),
                choices, getExperts(), /*dim=*/2, /*batch=*/2);
  Value slots = b.gather(b.cumsum(chosen, /*dim=*/1), choices, /*dim=*/2,
                         /*frozen=*/{}, /*batch=*/2);
  return {untie(b.map({choices, slots}, [&](ScalarBuilder &s) {
    return (s[1] <= s.f32(double(getCapacity()))).select(s[0], s.i32(-1));
  }))};
}
