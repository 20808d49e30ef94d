//===- ShapeOps.cpp - Constants, and ops that move elements ---------------===//

#include "tools/import/stablehlo/Table.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::stablehlo;

static Results readConstant(Call &call) {
  auto data =
      dyn_cast_or_null<DenseIntOrFPElementsAttr>(call.attribute("value"));
  if (!call.b.require(data && data.getType() == call.op.getResult(0).getType(),
                      "has no dense value of its type; print the module "
                      "without eliding large constants"))
    return {};
  bool isSigned = !data.getElementType().isUnsignedInteger() &&
                  !data.getElementType().isInteger(1);
  std::vector<double> values;
  for (int64_t at : llvm::seq(data.isSplat() ? 1 : data.getNumElements())) {
    if (!data.getElementType().isFloat()) {
      values.push_back(data.getValues<APInt>()[at].roundToDouble(isSigned));
      continue;
    }
    APFloat value = data.getValues<APFloat>()[at];
    bool isRounded = false;
    value.convert(APFloat::IEEEdouble(), APFloat::rmNearestTiesToEven,
                  &isRounded);
    values.push_back(value.convertToDouble());
  }
  if (data.isSplat())
    return call.b.full(call.getResultShape(), call.getResultElement(),
                       values.front());
  return call.b.literal(call.getResultShape(), call.getResultElement(), values);
}

static Results enumerateAlong(Call &call) {
  ArrayRef<int64_t> shape = call.getResultShape();
  int64_t dim = call.b.resolveDim(call.integer("iota_dimension"), shape.size());
  if (!call.b.require(!shape.empty(), "yields a scalar"))
    return {};
  return call.b.broadcast(call.b.positions(shape[dim]), shape, dim);
}

static Value slice(Call &call) {
  Value result = call[0];
  int64_t rank = rankOf(result);
  for (auto [dim, start, limit, stride] :
       llvm::enumerate(call.integers("start_indices", rank),
                       call.integers("limit_indices", rank),
                       call.integers("strides", rank)))
    if (call.b.require(stride > 0, "has a stride of {0}", stride))
      result =
          call.b.slice(result, int64_t(dim), start,
                       llvm::divideCeilSigned(limit - start, stride), stride);
  return result;
}

static Value padAlong(ArrayBuilder &b, Value input, int64_t dim, int64_t low,
                      int64_t high, int64_t interior, double fill) {
  if (interior != 0 && b.extent(input, dim) > 0) {
    Extents shape(shapeOf(input));
    shape[dim] = -1;
    input = b.reshape(
        b.padWith(b.unsqueeze(input, dim + 1), dim + 1, 0, interior, fill),
        shape);
    input = b.padWith(input, dim, 0, -interior, fill);
  }
  return b.padWith(input, dim, low, high, fill);
}

static Results pad(Call &call) {
  int64_t rank = rankOf(call[0]);
  auto padAll = [&](Value input, double fill) {
    for (auto [dim, low, high, interior] :
         llvm::enumerate(call.integers("edge_padding_low", rank),
                         call.integers("edge_padding_high", rank),
                         call.integers("interior_padding", rank, 0)))
      if (!call.b.hasComplaint())
        input =
            padAlong(call.b, input, int64_t(dim), low, high, interior, fill);
    return input;
  };
  if (std::optional<double> fill = getSplat(call[1]))
    return padAll(call[0], *fill);
  Value isInside =
      padAll(call.b.full(shapeOf(call[0]), call.b.getF32Type(), 1), 0);
  return call.b.where(isInside, padAll(call[0], 0), call[1]);
}

void stablehlo::addShapeOps(Table &table) {
  table.add("constant chlo.constant sdy.constant", readConstant);
  table.add("iota", enumerateAlong);
  table.add("pad", pad);
  table.add("concatenate", [](Call &call) {
    return call.b.concat(call.operands, call.integer("dimension"));
  });

  // A splat stays known through these.
  auto add = [&](StringRef op, Value (*rearrange)(Call &)) {
    table.add(op, [=](Call &call) {
      if (std::optional<double> splat = getSplat(call[0]))
        return call.b.full(call.getResultShape(), elementOf(call[0]), *splat);
      return rearrange(call);
    });
  };
  add("broadcast_in_dim", [](Call &call) {
    return call.b.broadcast(call[0], call.getResultShape(),
                            call.integers("broadcast_dimensions"));
  });
  add("reshape", [](Call &call) {
    return call.b.reshape(call[0], call.getResultShape());
  });
  add("transpose", [](Call &call) {
    return call.b.permute(call[0], call.integers("permutation"));
  });
  add("slice", slice);
  add("reverse", [](Call &call) {
    Value result = call[0];
    for (int64_t dim : call.integers("dimensions"))
      result = call.b.flip(result, dim);
    return result;
  });
}
