//===- ComplexArrays.cpp - Complex tensors, as pairs of floats ------------===//

#include "tools/import/arrays/ComplexArrays.h"

#include "passes/simplify/Dataflow.h"
#include "tools/import/arrays/Formulas.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace oslo;

Value oslo::joinParts(ArrayBuilder &b, Value real, Value imaginary) {
  Extents shape = b.broadcastShapes({real, imaginary});
  auto column = [&](Value part) {
    return b.unsqueeze(b.broadcast(b.toFloat(part), shape), -1);
  };
  return b.concat({column(real), column(imaginary)}, -1);
}

std::array<Value, 2> oslo::splitParts(ArrayBuilder &b, Value complex) {
  auto joined = complex.getDefiningOp<ConcatOp>();
  if (!joined || joined.getDim() != rankOf(complex) - 1)
    return {b.pick(complex, -1, 0), b.pick(complex, -1, 1)};
  return {b.squeeze(joined.getOperand(0), -1),
          b.squeeze(joined.getOperand(1), -1)};
}

Value oslo::toComplex(ArrayBuilder &b, Value real) {
  return b.padWith(b.unsqueeze(b.toFloat(real), -1), -1, 0, 1);
}

static Value measure(ArrayBuilder &b, Value complex,
                     function_ref<Scalar(Scalar, Scalar)> formula) {
  auto [real, imaginary] = splitParts(b, complex);
  return b.binary(real, imaginary, [&](Scalar x, Scalar y) {
    Scalar isZero = (x * x + y * y).equals(x.like(0));
    return isZero.select(x.like(0), formula(isZero.select(x.like(1), x), y));
  });
}

Value oslo::getMagnitude(ArrayBuilder &b, Value complex) {
  return measure(b, complex, [](Scalar x, Scalar y) {
    return formula::sqrt(x * x + y * y);
  });
}

Value oslo::getAngle(ArrayBuilder &b, Value complex) {
  return measure(b, complex,
                 [](Scalar x, Scalar y) { return formula::atan2(y, x); });
}

//===----------------------------------------------------------------------===//
// Scalars
//===----------------------------------------------------------------------===//

namespace {
struct Complex {
  Scalar real;
  /// Absent for a real number.
  std::optional<Scalar> imaginary = std::nullopt;

  Scalar getImaginary() const { return imaginary ? *imaginary : real.like(0); }
};
} // namespace

static Complex operator-(Complex x) {
  return {-x.real, x.imaginary ? std::optional(-*x.imaginary) : std::nullopt};
}

static Complex operator+(Complex x, Complex y) {
  if (x.imaginary && y.imaginary)
    return {x.real + y.real, *x.imaginary + *y.imaginary};
  return {x.real + y.real, x.imaginary ? x.imaginary : y.imaginary};
}

static Complex operator*(Complex x, Complex y) {
  if (!x.imaginary)
    std::swap(x, y);
  if (!y.imaginary)
    return {x.real * y.real, *x.imaginary * y.real};
  return {x.real * y.real - *x.imaginary * *y.imaginary,
          x.real * *y.imaginary + *x.imaginary * y.real};
}

/// The divisor is scaled first, so that its square cannot overflow.
static Complex operator/(Complex x, Complex y) {
  if (!y.imaginary)
    return {x.real / y.real, *x.imaginary / y.real};
  Scalar size =
      y.real.apply<math::AbsFOp>() + y.imaginary->apply<math::AbsFOp>();
  Scalar real = y.real / size, imaginary = *y.imaginary / size;
  Complex product = x * Complex{real, -imaginary};
  Scalar divisor = (real * real + imaginary * imaginary) * size;
  return {product.real / divisor, *product.imaginary / divisor};
}

/// The larger part comes first, so that nothing cancels.
static Complex takeRoot(Scalar x, Scalar y) {
  Scalar size = formula::sqrt(x * x + y * y), zero = x.like(0);
  Scalar large = formula::sqrt((size + (x < zero).select(-x, x)) * 0.5);
  Scalar small = (zero < large).selectOrZero(y / (large * 2));
  return {(x < zero).select(formula::abs(small), large),
          (x < zero).select(large.apply<math::CopySignOp>(y), small)};
}

/// Some of `x` are complex.
static std::optional<Complex> applyToComplex(Operation &op,
                                             ArrayRef<Complex> x) {
  if (isa<arith::AddFOp>(op))
    return x[0] + x[1];
  if (isa<arith::SubFOp>(op))
    return x[0] + -x[1];
  if (isa<arith::MulFOp>(op))
    return x[0] * x[1];
  if (isa<arith::DivFOp>(op))
    return x[0] / x[1];
  if (isa<arith::NegFOp>(op))
    return -x[0];
  if (isa<arith::SelectOp>(op))
    return Complex{x[0].real.select(x[1].real, x[2].real),
                   x[0].real.select(x[1].getImaginary(), x[2].getImaginary())};
  if (isa<math::SqrtOp>(op))
    return takeRoot(x[0].real, *x[0].imaginary);
  if (!isa<math::ExpOp>(op))
    return std::nullopt;
  Scalar length = x[0].real.exp(), angle = *x[0].imaginary;
  return Complex{length * angle.apply<math::CosOp>(),
                 length * angle.apply<math::SinOp>()};
}

static std::optional<Complex> evaluate(ScalarBuilder &s, MapOp map,
                                       ArrayRef<Complex> arguments) {
  DenseMap<Value, Complex> numbers;
  IRMapping reals;
  auto define = [&](Value value, Complex number) {
    numbers.try_emplace(value, number);
    reals.map(value, number.real.get());
  };
  for (auto [argument, number] :
       llvm::zip_equal(map.getBody()->getArguments(), arguments))
    define(argument, number);
  for (Operation &op : map.getBody()->without_terminator()) {
    auto operands = llvm::map_to_vector(
        op.getOperands(), [&](Value operand) { return numbers.at(operand); });
    std::optional<Complex> result =
        llvm::any_of(operands,
                     [](Complex x) { return x.imaginary.has_value(); })
            ? applyToComplex(op, operands)
            : Complex{s.wrap(s.clone(op, reals)->getResult(0))};
    if (!result)
      return std::nullopt;
    define(op.getResult(0), *result);
  }
  return numbers.at(map.getYielded());
}

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

Value ComplexValues::getStandIn(Value complex) {
  Value &real = standIns[complex];
  if (!real)
    wholes[real = b.pick(complex, -1, 0)] = complex;
  return real;
}

Value ComplexValues::promote(Value real) {
  Value whole = lookup(real);
  return whole ? whole : toComplex(b, real);
}

/// For an op that is linear in its complex operands, with real coefficients.
Value ComplexValues::rebuildOnBothParts(Operation *op) {
  bool takesAll = isa<ConcatOp, ScatterAddOp>(op);
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return lookup(operand) || (takesAll && isFloatTensor(operand))
               ? promote(operand)
               : operand;
  });
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  if (auto text = op->getAttrOfType<StringAttr>("indices")) {
    Indices indices(text);
    char part = getFreeIndex(text);
    SmallVector<std::string> terms(indices.operands.begin(),
                                   indices.operands.end());
    for (auto [term, operand] : llvm::zip(terms, op->getOperands()))
      term.append(lookup(operand) ? 1 : 0, part);
    copy->setAttr("indices", b.getStringAttr(Indices::join(
                                 llvm::to_vector_of<StringRef>(terms),
                                 indices.result.str() + part)));
  }
  Extents shape(shapeOf(op->getResult(0)));
  shape.push_back(2);
  copy->getResult(0).setType(b.typeOf(shape, b.getF32Type()));
  return copy->getResult(0);
}

Value ComplexValues::rebuild(MapOp op) {
  auto marked = llvm::map_to_vector(
      op.getInputs(), [&](Value input) { return bool(lookup(input)); });
  if (isFloatTensor(op) && op.isLinearIn(marked))
    return rebuildOnBothParts(op);

  Indices indices = op.getParsedIndices();
  SmallVector<Value> inputs;
  SmallVector<StringRef> terms;
  for (auto [input, term] : llvm::zip_equal(op.getInputs(), indices.operands)) {
    if (Value whole = lookup(input))
      llvm::append_range(inputs, splitParts(b, whole));
    else
      inputs.push_back(input);
    terms.resize(inputs.size(), term);
  }
  auto buildPart = [&](bool isImaginary) {
    auto formula = [&](ScalarBuilder &s) {
      SmallVector<Complex> arguments;
      unsigned next = 0;
      for (bool isComplex : marked) {
        arguments.push_back({s[next++]});
        if (isComplex)
          arguments.back().imaginary = s[next++];
      }
      std::optional<Complex> result = evaluate(s, op, arguments);
      if (!b.require(result && result->imaginary, kNotOnComplex))
        return s.f32(0);
      return isImaginary ? *result->imaginary : result->real;
    };
    return b.map(Indices::join(terms, indices.result), inputs,
                 op.getType().clone(b.getF32Type()), formula);
  };
  Value real = buildPart(/*isImaginary=*/false);
  return joinParts(b, real, buildPart(/*isImaginary=*/true));
}

static bool isMadeOfParameter(Value value) {
  Operation *op = value.getDefiningOp();
  while (op->getNumOperands() == 1)
    op = op->getOperand(0).getDefiningOp();
  return isa<ParameterOp>(op);
}

/// One real product, which takes the weight as it is stored: x w is x times the
/// real part of w, plus i x times the other.
Value ComplexValues::rebuild(ContractOp op) {
  Value x = lookup(op.getLhs()), w = lookup(op.getRhs());
  if (!x || !w)
    return rebuildOnBothParts(op);
  Indices indices = op.getParsedIndices();
  if (isMadeOfParameter(x)) {
    std::swap(x, w);
    std::swap(indices.operands[0], indices.operands[1]);
  }
  std::string term = indices.operands[0].str();
  std::string summed(1, getFreeIndex(op.getIndices()));
  std::string part(1, getFreeIndex(op.getIndices().str() + summed));
  auto [real, imaginary] = splitParts(b, x);
  Value turned =
      b.map(Indices::join({term, term, summed, part}, term + summed + part),
            {real, imaginary, b.iota(2), b.iota(2)}, [](ScalarBuilder &s) {
              return s[2].equals(s[3]).select(
                  s[0], (s[2] < s[3]).select(s[1], -s[1]));
            });
  return b.contract(
      Indices::join({term + summed + part, indices.operands[1].str() + summed},
                    indices.result.str() + part),
      turned, w);
}

static bool treatsPartsAlike(Operation *op) {
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return reduce.getKind() == Reduction::Sum;
  if (auto pad = dyn_cast<PadOp>(op))
    return pad.getFill() == 0;
  return isa<ReshapeOp, SliceOp, ConcatOp, GatherOp, ScatterAddOp, MeanOp,
             CumsumOp, StopGradientOp>(op);
}

void ComplexValues::follow(Operation *op) {
  if (b.hasComplaint() || llvm::none_of(op->getOperands(), [&](Value operand) {
        return bool(lookup(operand));
      }))
    return;
  Value whole;
  if (auto map = dyn_cast<MapOp>(op))
    whole = rebuild(map);
  else if (auto contract = dyn_cast<ContractOp>(op))
    whole = rebuild(contract);
  else if (b.require(treatsPartsAlike(op), kNotOnComplex))
    whole = rebuildOnBothParts(op);
  wholes[op->getResult(0)] = whole;
}

void ComplexValues::finish(MutableArrayRef<Value> results) {
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(llvm::make_range(
           std::next(last->getIterator()), last->getBlock()->end()))))
    follow(op);
  for (Value &result : results)
    if (!b.hasComplaint())
      result = promote(result);
}
