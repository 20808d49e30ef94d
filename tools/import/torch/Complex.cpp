//===- Complex.cpp - Ops that take or give complex numbers ----------------===//

#include "tools/import/torch/Complex.h"

#include "tools/import/arrays/ComplexArrays.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::torch;

static Value fromPolar(ArrayBuilder &b, Value length, Value angle) {
  auto along = [&]<typename Op>(Op) {
    return b.binary(
        length, angle, [](Scalar r, Scalar a) { return r * a.apply<Op>(); },
        b.getF32Type());
  };
  return joinParts(b, along(math::CosOp()), along(math::SinOp()));
}

static Value conjugate(ArrayBuilder &b, Value complex) {
  return b.elementwise({complex, b.positions(2)}, [](ScalarBuilder &s) {
    return s[1].equals(s.i32(0)).select(s[0], -s[0]);
  });
}

static Results translateAsIfReal(Call &call, const Table::Row &row) {
  ComplexValues values(call.b);
  call.seeComplex = [&](Value complex) { return values.getStandIn(complex); };
  Results results = row.translate(call);
  call.seeComplex = nullptr;
  // A cast to a real type drops the imaginary part.
  if (call.givesComplex())
    values.finish(results);
  return results;
}

/// Whether the op computes of complex numbers what its row does of real ones.
static bool extendsToComplex(const Call &call) {
  if (!call.givesComplex())
    return call.isOneOf("to _to_copy type_as copy zeros_like ones_like "
                        "empty_like full_like new_zeros new_ones new_empty "
                        "new_full prims::convert_element_type");
  return !call.isOneOf("linalg_vecdot rand rand_like randn randn_like normal "
                       "uniform");
}

Results oslo::torch::translateComplex(Call &call, const Table::Row *row) {
  ArrayBuilder &b = call.b;
  if (call.isOneOf("view_as_complex view_as_real"))
    return call.self();
  if (call.isOneOf("complex"))
    return joinParts(b, call.tensor("real"), call.tensor("imag"));
  if (call.isOneOf("polar"))
    return fromPolar(b, call.tensor("abs"), call.tensor("angle"));
  if (call.isOneOf("real imag"))
    return b.pick(call.self(), -1, call.isOneOf("imag"));
  if (call.isOneOf("conj _conj conj_physical _conj_physical"))
    return conjugate(b, call.self());
  if (call.isOneOf("abs absolute"))
    return getMagnitude(b, call.self());
  if (call.isOneOf("angle"))
    return getAngle(b, call.self());
  if (!b.require(row, kNotOnComplex))
    return {};
  if (call.isOneOf("linalg_vector_norm linalg_norm linalg_matrix_norm norm "
                   "frobenius_norm")) {
    call.seeComplex = [&](Value complex) { return getMagnitude(b, complex); };
    return row->translate(call);
  }
  if (!b.require(extendsToComplex(call), kNotOnComplex))
    return {};
  Results results = translateAsIfReal(call, *row);
  if (call.isOneOf("mH adjoint") && !b.hasComplaint())
    return conjugate(b, results.front());
  return results;
}

Aliasing oslo::torch::getComplexAliasing(const Call &call,
                                         const Table::Row *row) {
  if (call.isOneOf("view_as_complex view_as_real real imag"))
    return Aliasing::View;
  return row && call.isComplex("self") && call.givesComplex() &&
                 !call.isOneOf("mH adjoint")
             ? row->aliasing
             : Aliasing::None;
}
