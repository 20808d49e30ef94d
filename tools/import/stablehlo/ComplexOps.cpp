//===- ComplexOps.cpp - Ops that take or give complex numbers -------------===//

#include "tools/import/arrays/ComplexArrays.h"
#include "tools/import/arrays/Fourier.h"
#include "tools/import/stablehlo/Table.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::stablehlo;

bool stablehlo::isComplex(Type source) {
  return isa<ComplexType>(getElementTypeOrSelf(source));
}

static bool takesComplex(const Call &call) {
  return call.op.getNumOperands() > 0 &&
         isComplex(call.op.getOperand(0).getType());
}

static Results transform(Call &call) {
  StringRef kind = call.text("fft_type").rsplit(' ').second;
  FourierSpec spec{.isInverse = kind.consume_front("I"),
                   .lengths = call.integers("fft_length")};
  spec.power = spec.isInverse;
  spec.dims = dimsBetween(-std::ssize(spec.lengths), 0);
  if (kind.consume_front("R"))
    spec.realSide = spec.isInverse ? FourierSpec::RealSide::Result
                                   : FourierSpec::RealSide::Input;
  if (!call.b.require(kind == "FFT", "has no fft_type"))
    return {};
  return buildFourier(call.b, call[0], !takesComplex(call), spec);
}

static Results readComplexConstant(Call &call) {
  auto data = dyn_cast_or_null<DenseElementsAttr>(call.attribute("value"));
  if (!call.b.require(data && data.getType() == call.op.getResult(0).getType(),
                      "has no dense value of its type"))
    return {};
  std::vector<double> values;
  for (std::complex<APFloat> value : data.getValues<std::complex<APFloat>>()) {
    values.push_back(value.real().convertToDouble());
    values.push_back(value.imag().convertToDouble());
    if (data.isSplat())
      return call.b.broadcast(call.b.literal(2, call.b.getF32Type(), values),
                              call.getResultShape());
  }
  return call.b.literal(call.getResultShape(), call.b.getF32Type(), values);
}

/// Zeros stay splats, which rows look for in fills and initial values.
static Results applyAsIfReal(Call &call, const Table::Row &row) {
  ArrayBuilder &b = call.b;
  Call real = call;
  ComplexValues values(b);
  for (auto [operand, type] :
       llvm::zip(real.operands, call.op.getOperandTypes()))
    if (isComplex(type))
      operand = getSplat(operand) == 0
                    ? b.full(shapeOf(operand).drop_back(), b.getF32Type(), 0)
                    : values.getStandIn(operand);
  for (RankedTensorType &type : real.types)
    type = type.clone(type.getShape().drop_back());
  Results results = row(real);
  if (!b.hasComplaint() && results.size() == 1 && getSplat(results[0]) == 0)
    return b.splat(call.types[0], 0);
  values.finish(results);
  return results;
}

Results stablehlo::applyToComplex(Call &call, const Table::Row &row) {
  StringRef name = call.op.getName().stripDialect();
  if (call.op.getNumRegions() > 0 && name != "reduce" && name != "scatter")
    return row(call);
  if (llvm::is_contained({"call", "composite", "optimization_barrier", "fft",
                          "complex", "real", "imag", "custom_call",
                          "sharding_constraint"},
                         name))
    return row(call);
  if (name == "constant")
    return readComplexConstant(call);
  if (name == "abs" && takesComplex(call))
    return getMagnitude(call.b, call[0]);
  bool givesComplex = llvm::all_of(call.op.getResultTypes(), isComplex);
  if (name == "convert" && !givesComplex)
    return call.b.pick(call[0], -1, 0);
  if (!call.b.require(givesComplex, kNotOnComplex))
    return {};
  return applyAsIfReal(call, row);
}

void stablehlo::addComplexOps(Table &table) {
  table.add("fft", transform);
  table.add("complex",
            [](Call &call) { return joinParts(call.b, call[0], call[1]); });
  table.add("real", [](Call &call) {
    return takesComplex(call) ? call.b.pick(call[0], -1, 0) : call[0];
  });
  table.add("imag", [](Call &call) {
    return takesComplex(call) ? call.b.pick(call[0], -1, 1)
                              : call.b.splat(call.types[0], 0);
  });
}
