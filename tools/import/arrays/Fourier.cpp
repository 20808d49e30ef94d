//===- Fourier.cpp - Transforms along several dimensions ------------------===//

#include "tools/import/arrays/Fourier.h"

#include "tools/import/arrays/ComplexArrays.h"

#include <cmath>

using namespace mlir;
using namespace oslo;

using RealSide = FourierSpec::RealSide;

static Value transformAlong(ArrayBuilder &b, Value x, bool isReal,
                            const FourierSpec &spec, size_t at) {
  RealSide side =
      at + 1 == spec.dims.size() ? spec.realSide : RealSide::Neither;
  bool givesReal = side == RealSide::Result;
  int64_t dim = spec.dims[at], length = spec.lengths[at];
  int64_t given = b.extent(x, dim);
  if (length == -1)
    length = givesReal ? 2 * (given - 1) : given;
  if (!b.require(length > 0 && given > 0 && length <= FourierOp::kMaxLength,
                 "has a length of {0}, wanted 1 to {1}", given ? length : 0,
                 FourierOp::kMaxLength))
    return x;
  if (givesReal && std::exchange(isReal, false))
    x = toComplex(b, x);
  int64_t modes = length / 2 + 1;
  x = b.slice(x, dim, 0, std::min(given, givesReal ? modes : length));
  Extents shape(shapeOf(x).drop_back(!isReal));
  shape[dim] = side == RealSide::Input ? modes : length;
  shape.append(givesReal ? 0 : 1, 2);
  return FourierOp::create(
      b, b.typeOf(shape, b.getF32Type()), x, dim, length,
      APFloat(float(std::pow(double(length), -spec.power))), spec.isInverse,
      isReal, givesReal, /*half=*/givesReal);
}

Value oslo::buildFourier(ArrayBuilder &b, Value input, bool isReal,
                         FourierSpec spec) {
  spec.dims = b.resolveDims(spec.dims, rankOf(input) - !isReal);
  size_t count = spec.dims.size();
  if (spec.lengths.empty())
    spec.lengths.assign(count, -1);
  b.require(spec.lengths.size() == count, "has {0} lengths for {1} dimensions",
            spec.lengths.size(), count);
  if (count == 0)
    return isReal ? toComplex(b, input) : input;
  // The last dimension is transformed next to the real side.
  Value x = b.toFloat(input);
  for (size_t step = 0; step < count && !b.hasComplaint(); ++step)
    x = transformAlong(b, x, isReal && step == 0, spec,
                       spec.realSide == RealSide::Result ? step
                                                         : count - 1 - step);
  return x;
}
