//===- Arrays.cpp - Shapes and elementwise functions ----------------------===//

#include "tools/import/arrays/Arrays.h"

#include "runtime/support/Text.h"

using namespace mlir;
using namespace oslo;

Extents oslo::dimsBetween(int64_t first, int64_t end) {
  return llvm::to_vector(llvm::seq(first, std::max(first, end)));
}

std::string oslo::formatExtents(ArrayRef<int64_t> extents) {
  return runtime::formatShape(extents.vec());
}

static Scalar identity(ScalarBuilder &s) { return s[0]; }

//===----------------------------------------------------------------------===//
// Checks
//===----------------------------------------------------------------------===//

int64_t ArrayBuilder::resolveDim(int64_t dim, int64_t rank) {
  int64_t limit = std::max<int64_t>(rank, 1);
  if (!require(dim >= -limit && dim < limit,
               "names dimension {0} of a tensor of rank {1}", dim, rank))
    return 0;
  return dim < 0 ? dim + limit : dim;
}

Extents ArrayBuilder::resolveDims(Dims dims, int64_t rank) {
  Extents resolved;
  for (int64_t given : dims) {
    int64_t dim = resolveDim(given, rank);
    if (rank > 0 && require(!llvm::is_contained(resolved, dim),
                            "names dimension {0} twice", dim))
      resolved.push_back(dim);
  }
  return resolved;
}

int64_t ArrayBuilder::extent(Value input, int64_t dim) {
  dim = resolveDim(dim, rankOf(input));
  return rankOf(input) ? shapeOf(input)[dim] : 1;
}

RankedTensorType ArrayBuilder::typeOf(Dims shape, Type element) {
  auto filled = llvm::map_to_vector(
      shape, [](int64_t extent) { return extent ? extent : 1; });
  bool isValid =
      llvm::all_of(shape, [](int64_t extent) { return extent >= 0; }) &&
      hasValidShape(RankedTensorType::get(filled, element));
  if (!isValid)
    require(false,
            "gives the shape {0}, which is negative, too large or has too many "
            "dimensions",
            formatExtents(shape));
  return RankedTensorType::get(isValid ? shape : Dims(), element);
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

Value ArrayBuilder::reshape(Value input, Dims shape) {
  Extents resolved(shape);
  int64_t count = getTensorType(input).getNumElements();
  if (int64_t *free = llvm::find(resolved, -1); free != resolved.end()) {
    *free = 1;
    int64_t others = typeOf(resolved, elementOf(input)).getNumElements();
    *free = others ? count / others : 0;
  }
  RankedTensorType type = typeOf(resolved, elementOf(input));
  if (type.getNumElements() == count)
    return TensorBuilder::reshape(input, type.getShape());
  require(false, "cannot reshape {0} to {1}", formatExtents(shapeOf(input)),
          formatExtents(shape));
  return input;
}

Value ArrayBuilder::unsqueeze(Value input, int64_t dim) {
  Extents shape(shapeOf(input));
  shape.insert(shape.begin() + resolveDim(dim, rankOf(input) + 1), 1);
  return reshape(input, shape);
}

Value ArrayBuilder::squeeze(Value input, Dims dims) {
  Extents dropped = resolveDims(dims, rankOf(input)), shape;
  for (auto [dim, extent] : llvm::enumerate(shapeOf(input)))
    if (extent != 1 || !llvm::is_contained(dropped, int64_t(dim)))
      shape.push_back(extent);
  return reshape(input, shape);
}

Value ArrayBuilder::permute(Value input, Dims order) {
  Extents dims = resolveDims(order, rankOf(input));
  if (!require(std::ssize(dims) == rankOf(input),
               "orders {0} dimensions of a tensor of rank {1}", order.size(),
               rankOf(input)))
    return input;
  std::string from = Indices::ofRank(rankOf(input)), to;
  for (int64_t dim : dims)
    to += from[dim];
  return map(from + "->" + to, input, identity);
}

Value ArrayBuilder::moveDim(Value input, int64_t from, int64_t to) {
  int64_t rank = rankOf(input);
  if (rank == 0)
    return input;
  from = resolveDim(from, rank);
  Extents order = dimsBetween(0, rank);
  order.erase(order.begin() + from);
  order.insert(order.begin() + resolveDim(to, rank), from);
  return permute(input, order);
}

std::pair<Value, std::string> ArrayBuilder::align(Value input, Dims shape,
                                                  Dims dims) {
  std::string all = Indices::ofRank(std::ssize(shape)), term;
  Extents kept, resolved = resolveDims(dims, std::ssize(shape));
  bool fits = std::ssize(resolved) == rankOf(input);
  for (auto [extent, dim] : llvm::zip(shapeOf(input), resolved)) {
    fits &= extent == shape[dim] || extent == 1;
    if (extent != shape[dim])
      continue;
    kept.push_back(extent);
    term += all[dim];
  }
  if (fits)
    return {reshape(input, kept), term};
  require(false, "cannot broadcast {0} to {1}", formatExtents(shapeOf(input)),
          formatExtents(shape));
  return {full({}, elementOf(input), 0), ""};
}

static Extents lastDims(int64_t count, size_t rank) {
  return dimsBetween(std::max<int64_t>(int64_t(rank) - count, 0),
                     int64_t(rank));
}

Value ArrayBuilder::broadcast(Value input, Dims shape) {
  return broadcast(input, shape, lastDims(rankOf(input), shape.size()));
}

Value ArrayBuilder::broadcast(Value input, Dims shape, Dims dims) {
  RankedTensorType type = typeOf(shape, elementOf(input));
  auto [operand, term] = align(input, type.getShape(), dims);
  return map(term + "->" + Indices::ofRank(type.getRank()), operand, type,
             identity);
}

Extents ArrayBuilder::broadcastShapes(ValueRange inputs) {
  Extents shape;
  for (Value input : inputs) {
    shape.insert(shape.begin(),
                 std::max<int64_t>(rankOf(input) - std::ssize(shape), 0), 1);
    for (auto [joint, extent] :
         llvm::zip(llvm::reverse(shape), llvm::reverse(shapeOf(input))))
      joint = joint == 1 ? extent : joint;
  }
  return Extents(typeOf(shape, getF32Type()).getShape());
}

Value ArrayBuilder::slice(Value input, int64_t dim, int64_t start,
                          int64_t count, int64_t step) {
  dim = resolveDim(dim, rankOf(input));
  int64_t whole = extent(input, dim);
  bool fits = rankOf(input) > 0 && start >= 0 && count >= 0 && step > 0 &&
              (count == 0 ||
               (start < whole && count - 1 <= (whole - 1 - start) / step));
  if (!require(fits,
               "takes {0} elements from {1} on, {2} apart, of a dimension of "
               "{3}",
               count, start, step, whole))
    return input;
  if (step == 1 || count <= 1)
    return TensorBuilder::slice(input, dim, start, count);

  // One column of a window that is seen as [count, step].
  int64_t begin = start - start % step;
  Value window = padWith(input, dim, -begin, begin + count * step - whole);
  Extents shape(shapeOf(input));
  shape[dim] = step;
  shape.insert(shape.begin() + dim, count);
  return pick(reshape(window, shape), dim + 1, start - begin);
}

Value ArrayBuilder::pick(Value input, int64_t dim, int64_t position) {
  return squeeze(slice(input, dim, position, 1), dim);
}

Value ArrayBuilder::flip(Value input, int64_t dim) {
  int64_t count = extent(input, dim);
  if (count <= 1)
    return input;
  Value reversed = unary(positions(count), [&](Scalar position) {
    return position.like(double(count - 1)) - position;
  });
  return gather(input, reversed, resolveDim(dim, rankOf(input)));
}

Value ArrayBuilder::padWith(Value input, int64_t dim, int64_t low, int64_t high,
                            double fill) {
  dim = resolveDim(dim, rankOf(input));
  int64_t cutLow = std::max<int64_t>(-low, 0);
  int64_t kept = extent(input, dim) - cutLow - std::max<int64_t>(-high, 0);
  input = slice(input, dim, cutLow, kept);
  low = std::max<int64_t>(low, 0);
  high = std::max<int64_t>(high, 0);
  if (hasComplaint() || low + high == 0)
    return input;

  auto filled = [&](int64_t count) {
    Extents shape(shapeOf(input));
    shape[dim] = count;
    return shape;
  };
  typeOf(filled(low + kept + high), elementOf(input));
  bool isWhole = std::abs(fill) <= INT32_MAX && fill == std::trunc(fill);
  if (isWhole && kept > 0 && !hasComplaint())
    return pad(input, dim, low, low + kept + high, int64_t(fill));
  return concat({full(filled(low), elementOf(input), fill), input,
                 full(filled(high), elementOf(input), fill)},
                dim);
}

Value ArrayBuilder::concat(ValueRange inputs, int64_t dim) {
  if (!require(!inputs.empty(), "joins no tensors"))
    return scalar(0);
  SmallVector<Value> parts;
  Type element = promote(inputs);
  for (Value input : inputs)
    if (getTensorType(input).getNumElements() > 0)
      parts.push_back(cast(input, element));
  if (parts.size() <= 1)
    return parts.empty() ? inputs.front() : parts.front();

  RankedTensorType first = getTensorType(parts.front());
  dim = resolveDim(dim, first.getRank());
  int64_t total = 0;
  for (Value part : parts) {
    if (!require(
            first.getRank() > 0 && rankOf(part) == first.getRank() &&
                withExtent(first, dim, extent(part, dim)) == part.getType(),
            "cannot join {0} and {1} along dimension {2}",
            formatExtents(first.getShape()), formatExtents(shapeOf(part)), dim))
      return part;
    total += extent(part, dim);
  }
  Extents shape(first.getShape());
  shape[dim] = total;
  typeOf(shape, element);
  return hasComplaint() ? parts.front() : TensorBuilder::concat(parts, dim);
}

Value ArrayBuilder::replaceSlice(Value whole, Value part, int64_t dim,
                                 int64_t start) {
  int64_t end = start + extent(part, dim);
  return concat({slice(whole, dim, 0, start), part,
                 slice(whole, dim, end, extent(whole, dim) - end)},
                dim);
}

//===----------------------------------------------------------------------===//
// Elementwise
//===----------------------------------------------------------------------===//

Value ArrayBuilder::elementwise(ValueRange inputs, MapBody body) {
  Extents shape = broadcastShapes(inputs);
  SmallVector<Value> operands;
  SmallVector<std::string> terms;
  for (Value input : inputs)
    std::tie(operands.emplace_back(), terms.emplace_back()) =
        align(input, shape, lastDims(rankOf(input), shape.size()));
  std::string result = Indices::ofRank(std::ssize(shape));
  return map(Indices::join(llvm::to_vector_of<StringRef>(terms), result),
             operands, body, getF32Type());
}

Type ArrayBuilder::promote(ValueRange inputs, Type atLeast) {
  Type joint = atLeast ? atLeast : getI1Type();
  for (Value input : inputs)
    if (Type element = elementOf(input); element.isF32() || joint.isInteger(1))
      joint = element;
  return joint;
}

Value ArrayBuilder::unary(Value input, function_ref<Scalar(Scalar)> formula,
                          Type atLeast) {
  Type type = promote(input, atLeast);
  return elementwise(input,
                     [&](ScalarBuilder &s) { return formula(s[0].to(type)); });
}

Value ArrayBuilder::binary(Value lhs, Value rhs,
                           function_ref<Scalar(Scalar, Scalar)> formula,
                           Type atLeast) {
  Type type = promote({lhs, rhs}, atLeast);
  return elementwise({lhs, rhs}, [&](ScalarBuilder &s) {
    return formula(s[0].to(type), s[1].to(type));
  });
}

Value ArrayBuilder::cast(Value input, Type element) {
  if (elementOf(input) == element)
    return input;
  return elementwise(input, [&](ScalarBuilder &s) { return s[0].to(element); });
}

Value ArrayBuilder::where(Value condition, Value ifTrue, Value ifFalse) {
  Type type = promote({ifTrue, ifFalse});
  return elementwise({condition, ifTrue, ifFalse}, [&](ScalarBuilder &s) {
    return s[0].to(getI1Type()).select(s[1].to(type), s[2].to(type));
  });
}

Value ArrayBuilder::plus(Value lhs, Value rhs) {
  return binary(lhs, rhs, std::plus(), getI32Type());
}

Value ArrayBuilder::minus(Value lhs, Value rhs) {
  return binary(lhs, rhs, std::minus(), getI32Type());
}

Value ArrayBuilder::times(Value lhs, Value rhs) {
  return binary(lhs, rhs, std::multiplies(), getI32Type());
}

Value ArrayBuilder::over(Value lhs, Value rhs) {
  return binary(lhs, rhs, std::divides(), getF32Type());
}

Value ArrayBuilder::scaled(Value input, double factor) {
  if (factor == 1)
    return input;
  return unary(
      input, [&](Scalar x) { return x * factor; },
      factor == std::trunc(factor) ? Type(getI32Type()) : getF32Type());
}
