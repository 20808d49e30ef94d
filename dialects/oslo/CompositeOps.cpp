//===- CompositeOps.cpp - Norm, softmax and cross-entropy -----------------===//
//
// A gradient builds the statistics of the forward pass again, by the same
// functions as the expansion, and CSE then merges the two.
//
//===----------------------------------------------------------------------===//

#include "dialects/oslo/TensorBuilder.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;
using namespace oslo;

namespace {
/// Builds ops on the rows of a tensor: its vectors along the last dimension.
/// Operands are like the tensor, or have one value for each row or column.
class Rows {
public:
  enum Kind : uint8_t { Full, Row, Column };
  struct Operand {
    Value value;
    Kind kind = Full;
  };

  Rows(TensorBuilder &b, Value like)
      : b(b), all(Indices::ofRank(getTensorType(like).getRank())),
        width(getTensorType(like).getShape().back()) {}

  /// The result is f32 unless `element` is given.
  Value map(ArrayRef<Operand> operands, TensorBuilder::MapBody body,
            Type element = {}) {
    SmallVector<StringRef> terms;
    SmallVector<Value> inputs;
    for (auto [value, kind] : operands) {
      terms.push_back(getTerm(kind));
      inputs.push_back(value);
    }
    return b.map(Indices::join(terms, all), inputs, body,
                 element ? element : b.getF32Type());
  }

  Value reduce(Value input, Kind to, Reduction kind = Reduction::Sum) {
    return b.reduce(kind, Indices::join(StringRef(all), getTerm(to)), input);
  }

  Value mean(Value input) {
    return b.map(reduce(input, Row), [&](ScalarBuilder &s) {
      return s[0] * (1.0 / double(width));
    });
  }

  Value logSumExp(Value input) {
    Value max = reduce(input, Row, Reduction::Max);
    return b.map(
        {max, reduce(expMinus(input, max), Row)},
        [](ScalarBuilder &s) { return s[0] + s[1].apply<math::LogOp>(); });
  }

  Value expMinus(Value input, Value row) {
    return map({{input}, {row, Row}},
               [](ScalarBuilder &s) { return (s[0] - s[1]).exp(); });
  }

  Value multiply(Operand lhs, Operand rhs) {
    return map({lhs, rhs}, [](ScalarBuilder &s) { return s[0] * s[1]; });
  }

  Operand getColumnNumbers() { return {b.iota(width), Column}; }

private:
  StringRef getTerm(Kind kind) const {
    StringRef term = all;
    if (kind == Full)
      return term;
    return kind == Row ? term.drop_back() : term.take_back();
  }

  TensorBuilder &b;
  std::string all;
  int64_t width;
};

struct Normalized {
  Value unit;
  Value inverseDeviation;
};
} // namespace

static LogicalResult verifyKeepsRows(Operation *op) {
  RankedTensorType type = getTensorType(op->getOperand(0));
  if (type.getRank() == 0 || op->getResult(0).getType() != type)
    return op->emitOpError()
           << "takes " << type << " and yields " << op->getResult(0).getType()
           << ", wanted one type of rank 1 or more";
  return success();
}

//===----------------------------------------------------------------------===//
// NormOp
//===----------------------------------------------------------------------===//

LogicalResult NormOp::verify() {
  if (failed(verifyKeepsRows(*this)))
    return failure();
  int64_t width = getType().getShape().back();
  for (Value weight : getOperands().drop_front())
    if (getTensorType(weight).getShape() != ArrayRef(width))
      return emitOpError() << "has a scale or bias of " << weight.getType()
                           << ", wanted a vector of " << width;
  return success();
}

static Normalized normalize(TensorBuilder &b, Rows &rows, NormOp op) {
  Value centered = op.getInput();
  if (op.getKind() == NormKind::Layer)
    centered = rows.map({{centered}, {rows.mean(centered), Rows::Row}},
                        [](ScalarBuilder &s) { return s[0] - s[1]; });
  Value variance = rows.mean(
      rows.map({{centered}}, [](ScalarBuilder &s) { return s[0] * s[0]; }));
  Value inverse = b.map(variance, [&](ScalarBuilder &s) {
    return (s[0] + op.getEpsilon().convertToDouble()).apply<math::RsqrtOp>();
  });
  return {rows.multiply({centered}, {inverse, Rows::Row}), inverse};
}

SmallVector<Value> NormOp::expand(TensorBuilder &b) {
  Rows rows(b, getInput());
  SmallVector<Rows::Operand> operands{{normalize(b, rows, *this).unit},
                                      {getScale(), Rows::Column}};
  if (getBias())
    operands.push_back({getBias(), Rows::Column});
  auto affine = [&](ScalarBuilder &s) {
    return getBias() ? s[0] * s[1] + s[2] : s[0] * s[1];
  };
  return {rows.map(operands, affine, getType().getElementType())};
}

SmallVector<Value> NormOp::buildGradients(TensorBuilder &b, Value grad,
                                          ArrayRef<bool> wanted) {
  Rows rows(b, getInput());
  auto [unit, inverse] = normalize(b, rows, *this);
  Value unitGrad = rows.multiply({grad}, {getScale(), Rows::Column});
  Value along = rows.mean(rows.multiply({unitGrad}, {unit}));
  Value inputGrad = rows.map(
      {{unitGrad},
       {unit},
       {along, Rows::Row},
       {rows.mean(unitGrad), Rows::Row},
       {inverse, Rows::Row}},
      [&](ScalarBuilder &s) {
        Scalar across = s[0] - s[1] * s[2];
        return (getKind() == NormKind::Layer ? across - s[3] : across) * s[4];
      },
      getType().getElementType());

  SmallVector<Value> grads{
      inputGrad, rows.reduce(rows.multiply({grad}, {unit}), Rows::Column)};
  if (getBias())
    grads.push_back(rows.reduce(grad, Rows::Column));
  return grads;
}

//===----------------------------------------------------------------------===//
// SoftmaxOp
//===----------------------------------------------------------------------===//

LogicalResult SoftmaxOp::verify() { return verifyKeepsRows(*this); }

SmallVector<Value> SoftmaxOp::expand(TensorBuilder &b) {
  Rows rows(b, getInput());
  // Not by the log-sum-exp, which loses the sum beside a maximum such as -1e9.
  Value max = rows.reduce(getInput(), Rows::Row, Reduction::Max);
  Value total = rows.reduce(rows.expMinus(getInput(), max), Rows::Row);
  // A row that is all masked gives zeros, as it does in attention.
  return {rows.map(
      {{getInput()}, {max, Rows::Row}, {total, Rows::Row}},
      [](ScalarBuilder &s) {
        Scalar isMasked = s[0].equals(s.f32(-INFINITY));
        return isMasked.select(s.f32(0), (s[0] - s[1]).exp() / s[2]);
      },
      getType().getElementType())};
}

SmallVector<Value> SoftmaxOp::buildGradients(TensorBuilder &b, Value grad,
                                             ArrayRef<bool> wanted) {
  Rows rows(b, getInput());
  Value expected = rows.reduce(rows.multiply({grad}, {getResult()}), Rows::Row);
  return {rows.map(
      {{getResult()}, {grad}, {expected, Rows::Row}},
      [](ScalarBuilder &s) { return s[0] * (s[1] - s[2]); },
      getType().getElementType())};
}

//===----------------------------------------------------------------------===//
// CrossEntropyOp
//===----------------------------------------------------------------------===//

LogicalResult CrossEntropyOp::verify() {
  ArrayRef<int64_t> logits = getLogits().getType().getShape();
  RankedTensorType labels = getLabels().getType();
  if (logits.empty() || logits.drop_back() != labels.getShape())
    return emitOpError() << "has labels of " << labels << " for logits of "
                         << getLogits().getType()
                         << ", wanted one label for each row";
  if (Type wanted = labels.clone(Float32Type::get(getContext()));
      getType() != wanted)
    return emitOpError() << "yields " << getType() << ", wanted " << wanted;
  return success();
}

// The label's logit is picked by a sum, not a gather, so that a split
// vocabulary needs no rule of its own.
SmallVector<Value> CrossEntropyOp::expand(TensorBuilder &b) {
  Rows rows(b, getLogits());
  Value normalizer = rows.logSumExp(getLogits());
  Value picked = rows.reduce(
      rows.map(
          {{getLogits()}, {getLabels(), Rows::Row}, rows.getColumnNumbers()},
          [](ScalarBuilder &s) {
            return s[1].equals(s[2]).selectOrZero(s[0]);
          }),
      Rows::Row);
  return {b.map({normalizer, picked, getLabels()}, [](ScalarBuilder &s) {
    return (s.i32(0) <= s[2]).selectOrZero(s[0] - s[1]);
  })};
}

SmallVector<Value> CrossEntropyOp::buildGradients(TensorBuilder &b, Value grad,
                                                  ArrayRef<bool> wanted) {
  Rows rows(b, getLogits());
  Value logitsGrad = rows.map(
      {{getLogits()},
       {rows.logSumExp(getLogits()), Rows::Row},
       {getLabels(), Rows::Row},
       rows.getColumnNumbers(),
       {grad, Rows::Row}},
      [](ScalarBuilder &s) {
        Scalar error = (s[0] - s[1]).exp() - s[2].equals(s[3]).toFloat();
        return (s.i32(0) <= s[2]).selectOrZero(error * s[4]);
      },
      getLogits().getType().getElementType());
  return {logitsGrad, Value()};
}
