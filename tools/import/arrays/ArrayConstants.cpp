//===- ArrayConstants.cpp - Splats, positions and literal data ------------===//

#include "tools/import/arrays/Arrays.h"

#include <cfloat>
#include <cmath>

using namespace mlir;
using namespace oslo;

/// The nearest value that `element` holds.
static double fit(double value, Type element) {
  if (element.isInteger(1))
    return value != 0;
  if (element.isInteger())
    return std::isnan(value)
               ? 0
               : std::clamp<double>(std::trunc(value), INT32_MIN, INT32_MAX);
  if (!std::isfinite(value))
    return value;
  return static_cast<float>(std::clamp<double>(value, -FLT_MAX, FLT_MAX));
}

Value ArrayBuilder::full(Dims shape, Type element, double value) {
  return splat(typeOf(shape, element), fit(value, element));
}

Value ArrayBuilder::positions(int64_t extent, int64_t dim, int64_t rank) {
  if (!require(extent >= 0 && extent <= INT32_MAX,
               "counts to {0}, wanted 0 to {1}", extent, INT32_MAX))
    extent = 1;
  Extents shape(std::max<int64_t>(rank, 1), 1);
  shape[resolveDim(dim, rank)] = extent;
  return reshape(iota(extent), shape);
}

/// Keeps one position of `dim` if all hold the same, and says whether they do.
static bool dropRepeats(std::vector<double> &values, ArrayRef<int64_t> shape,
                        size_t dim) {
  size_t inner = llvm::product_of(shape.drop_front(dim + 1));
  size_t block = inner * shape[dim];
  std::vector<double> kept;
  for (ArrayRef<double> rest = values; !rest.empty();
       rest = rest.drop_front(block)) {
    if (rest.take_front(block - inner) != rest.slice(inner, block - inner))
      return false;
    llvm::append_range(kept, rest.take_front(inner));
  }
  values = std::move(kept);
  return true;
}

/// Null unless the vector holds whole numbers that rise or fall evenly.
static Value buildRamp(ArrayBuilder &b, ArrayRef<double> values, Type element) {
  double first = values[0], step = values[1] - first;
  for (auto [position, value] : llvm::enumerate(values))
    if (value != first + step * double(position) ||
        value != fit(value, b.getI32Type()))
      return {};
  return b.unary(b.positions(std::ssize(values)), [&](Scalar position) {
    Scalar scaled = step == 1 ? position : position * step;
    return (first == 0 ? scaled : scaled + first).to(element);
  });
}

/// Null unless the matrix holds one value on some adjacent diagonals, and
/// another elsewhere.
static Value buildBand(ArrayBuilder &b, ArrayRef<double> values, int64_t rows,
                       int64_t columns, Type element) {
  auto onDiagonal = [&](int64_t offset) {
    return offset < 0 ? values[-offset * columns] : values[offset];
  };
  // The corner at the top right lies outside, unless the other corner does.
  int64_t high = columns - 1, low = 1 - rows;
  double outside = onDiagonal(high);
  if (element.isInteger(1) && onDiagonal(low) != outside)
    outside = 0;
  while (high > low && onDiagonal(high) == outside)
    --high;
  while (low < high && onDiagonal(low) == outside)
    ++low;
  double inside = onDiagonal(low);
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column)
      if (values[row * columns + column] !=
          (column - row >= low && column - row <= high ? inside : outside))
        return {};

  auto formula = [&](ScalarBuilder &s) {
    auto diagonal = [&](int64_t offset) {
      return offset ? s[0] + double(offset) : s[0];
    };
    Scalar below = s[1] <= diagonal(high), above = diagonal(low) <= s[1];
    Scalar isInside = low == 1 - rows       ? below
                      : high == columns - 1 ? above
                                            : below & above;
    if (inside == 1 && outside == 0)
      return isInside.to(element);
    return isInside.select(s.constant(element, inside),
                           s.constant(element, outside));
  };
  return b.map("i,j->ij", {b.iota(rows), b.iota(columns)}, formula);
}

static DenseElementsAttr getData(RankedTensorType type,
                                 ArrayRef<double> values) {
  auto as = [&]<typename T>(T) {
    SmallVector<T> converted(values.begin(), values.end());
    return DenseElementsAttr::get(type, ArrayRef(converted));
  };
  Type element = type.getElementType();
  return element.isFloat()      ? as(float())
         : element.isInteger(1) ? as(bool())
                                : as(int32_t());
}

Value ArrayBuilder::literal(Dims shape, Type element, ArrayRef<double> values) {
  int64_t count = typeOf(shape, element).getNumElements();
  require(count == std::ssize(values), "has {0} values for the shape {1}",
          values.size(), formatExtents(shape));
  if (hasComplaint() || count == 0)
    return full(shape, element, 0);

  std::vector<double> core;
  for (double value : values)
    core.push_back(fit(value, element));
  Extents varying, coreShape;
  for (auto [dim, extent] : llvm::enumerate(shape)) {
    if (extent == 1 || dropRepeats(core, shape, dim))
      continue;
    varying.push_back(int64_t(dim));
    coreShape.push_back(extent);
  }
  if (varying.empty())
    return full(shape, element, core.front());
  Value value;
  if (varying.size() == 1)
    value = buildRamp(*this, core, element);
  if (varying.size() == 2)
    value = buildBand(*this, core, coreShape[0], coreShape[1], element);
  if (!value)
    value = constant(getData(typeOf(coreShape, element), core));
  return broadcast(value, shape, varying);
}
