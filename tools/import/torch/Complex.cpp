//===- Complex.cpp - Complex tensors, as pairs of floats ------------------===//

#include "tools/import/torch/Complex.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::torch;

using Parts = std::array<Value, 2>;

static Value join(ArrayBuilder &b, Value real, Value imaginary) {
  Extents shape = b.broadcastShapes({real, imaginary});
  return b.concat({b.unsqueeze(b.broadcast(real, shape), -1),
                   b.unsqueeze(b.broadcast(imaginary, shape), -1)},
                  -1);
}

static Parts getParts(Call &call, StringRef name) {
  Value value = call.tensor(name);
  if (!call.isComplex(name))
    return {value, call.b.scalar(0)};
  return {call.b.pick(value, -1, 0), call.b.pick(value, -1, 1)};
}

static Value fromPolar(ArrayBuilder &b, Value length, Value angle) {
  auto along = [&]<typename Op>(Op) {
    return b.binary(
        length, angle, [](Scalar r, Scalar a) { return r * a.apply<Op>(); },
        b.getF32Type());
  };
  return join(b, along(math::CosOp()), along(math::SinOp()));
}

static Value multiply(ArrayBuilder &b, Parts x, Parts y) {
  return join(b, b.minus(b.times(x[0], y[0]), b.times(x[1], y[1])),
              b.plus(b.times(x[0], y[1]), b.times(x[1], y[0])));
}

/// For an op that treats both parts alike.
static Results translateEachPart(Call &call, const Table::Row &row) {
  call.complexPart = 0;
  Results results = row.translate(call);
  call.complexPart = 1;
  for (auto [real, imaginary] : llvm::zip(results, row.translate(call)))
    real = join(call.b, real, imaginary);
  return results;
}

Results oslo::torch::translateComplex(Call &call, const Table::Row *row) {
  ArrayBuilder &b = call.b;
  if (call.isOneOf("view_as_complex view_as_real"))
    return call.self();
  if (call.isOneOf("complex"))
    return join(b, call.tensor("real"), call.tensor("imag"));
  if (call.isOneOf("polar"))
    return fromPolar(b, call.tensor("abs"), call.tensor("angle"));
  if (call.isOneOf("real imag"))
    return getParts(call, "self")[call.isOneOf("imag")];
  if (call.isOneOf("conj _conj")) {
    auto [real, imaginary] = getParts(call, "self");
    return join(b, real, b.scaled(imaginary, -1));
  }
  if (call.isOneOf("mul"))
    return multiply(b, getParts(call, "self"), getParts(call, "other"));

  bool moves =
      row && (row->aliasing != Aliasing::None ||
              call.isOneOf("clone _to_copy lift_fresh_copy index index_select "
                           "repeat neg sum mean"));
  if (!b.require(moves && call.isComplex("self") && call.givesComplex(),
                 "is not supported on complex numbers"))
    return {};
  return translateEachPart(call, *row);
}
