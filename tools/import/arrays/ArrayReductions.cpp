//===- ArrayReductions.cpp - Reductions and products ----------------------===//

#include "tools/import/arrays/Arrays.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace mlir;
using namespace oslo;

/// "abc->ac" for dimension 1 of 3.
static std::string getReducingIndices(int64_t rank, ArrayRef<int64_t> dims) {
  std::string all = Indices::ofRank(rank), kept;
  for (int64_t dim = 0; dim < rank; ++dim)
    if (!llvm::is_contained(dims, dim))
      kept += all[dim];
  return all + "->" + kept;
}

static Extents withUnitDims(Value input, ArrayRef<int64_t> dims) {
  Extents shape(shapeOf(input));
  for (int64_t dim : dims)
    shape[dim] = 1;
  return shape;
}

Value ArrayBuilder::restoreDims(Value reduced, Value input, Dims dims) {
  return reshape(reduced, withUnitDims(input, dims));
}

/// Halves `dim` until one position is left.
static Value multiplyAlong(ArrayBuilder &b, Value input, int64_t dim) {
  for (int64_t count = b.extent(input, dim); count > 1 && !b.hasComplaint();) {
    input = b.padWith(input, dim, 0, count % 2, /*fill=*/1);
    count = (count + 1) / 2;
    input = b.times(b.slice(input, dim, 0, count),
                    b.slice(input, dim, count, count));
  }
  return input;
}

static double getIdentity(Fold kind) {
  if (kind == Fold::Max || kind == Fold::Min)
    return kind == Fold::Max ? -INFINITY : INFINITY;
  return kind == Fold::Product || kind == Fold::All;
}

Value ArrayBuilder::fold(Fold kind, Value input, Dims given, bool keepDims) {
  Extents dims = resolveDims(given, rankOf(input));
  if (kind == Fold::Any || kind == Fold::All)
    input = cast(input, getI1Type());
  if (kind == Fold::Sum || kind == Fold::Product)
    input = cast(input, promote(input, getI32Type()));
  Type element = elementOf(input);
  if (dims.empty() || hasComplaint())
    return input;

  bool isEmpty = getTensorType(input).getNumElements() == 0;
  if (isEmpty || kind == Fold::Product) {
    if (isEmpty)
      input = full(withUnitDims(input, dims), element, getIdentity(kind));
    for (int64_t dim : dims)
      input = multiplyAlong(*this, input, dim);
    return keepDims ? input : squeeze(input, dims);
  }

  auto orient = [&](Scalar x) {
    return kind == Fold::Min || kind == Fold::All ? -x : x;
  };
  Value reduced = reduce(kind == Fold::Sum ? Reduction::Sum : Reduction::Max,
                         getReducingIndices(rankOf(input), dims),
                         unary(input, orient, getF32Type()));
  reduced = unary(reduced, [&](Scalar x) { return orient(x).to(element); });
  return keepDims ? restoreDims(reduced, input, dims) : reduced;
}

Value ArrayBuilder::average(Value input, Dims given, bool keepDims,
                            int64_t correction) {
  Extents dims = resolveDims(given, rankOf(input));
  int64_t count = 1;
  for (int64_t dim : dims)
    count *= extent(input, dim);
  input = toFloat(input);
  if (!require(correction >= 0 && correction < count,
               "averages {0} elements with a correction of {1}", count,
               correction) ||
      dims.empty())
    return input;
  Value reduced =
      mean(getReducingIndices(rankOf(input), dims), input, correction);
  return keepDims ? restoreDims(reduced, input, dims) : reduced;
}

Value ArrayBuilder::argFold(Fold kind, Value input, int64_t dim,
                            bool keepDims) {
  if (rankOf(input) == 0)
    return full({}, getI32Type(), 0);
  int64_t count = extent(input, dim);
  input = toFloat(input);
  Value candidates =
      elementwise({input, fold(kind, input, dim, /*keepDims=*/true),
                   positions(count, dim, rankOf(input))},
                  [&](ScalarBuilder &s) {
                    return s[0].equals(s[1]).select(s[2], s.i32(count - 1));
                  });
  return fold(Fold::Min, candidates, dim, keepDims);
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

namespace {
struct Factor {
  Value value;
  std::string term;

  /// The dimensions whose index and extent satisfy `predicate`, which leave the
  /// term.
  Extents takeDims(function_ref<bool(char, int64_t)> predicate) {
    Extents dims;
    std::string kept;
    for (auto [dim, index, extent] : llvm::enumerate(term, shapeOf(value))) {
      if (predicate(index, extent))
        dims.push_back(int64_t(dim));
      else
        kept += index;
    }
    term = kept;
    return dims;
  }
};
} // namespace

static bool hasDistinctLetters(StringRef term) {
  return llvm::all_of(term, [&](char index) {
    return llvm::isAlpha(index) && term.count(index) == 1;
  });
}

Value ArrayBuilder::einsum(StringRef text, ValueRange inputs) {
  Indices indices(text);
  bool fits = indices.operands.size() == inputs.size() && inputs.size() <= 2 &&
              hasDistinctLetters(indices.result);
  SmallVector<Factor> factors;
  llvm::SmallDenseMap<char, int64_t> extents;
  for (auto [input, term] : llvm::zip(inputs, indices.operands)) {
    factors.push_back({input, term.str()});
    fits &= std::ssize(term) == rankOf(input) && hasDistinctLetters(term);
    for (auto [index, extent] : llvm::zip(term, shapeOf(input))) {
      int64_t &joint = extents.try_emplace(index, 1).first->second;
      fits &= joint == 1 || extent == 1 || joint == extent;
      joint = joint == 1 ? extent : joint;
    }
  }
  Extents shape;
  for (char index : indices.result) {
    fits &= extents.contains(index);
    shape.push_back(extents.lookup(index));
  }
  typeOf(shape, getF32Type());
  if (!fits)
    require(false, "cannot compute \"{0}\" of the shapes {1}", text,
            llvm::join(llvm::map_range(inputs,
                                       [](Value input) {
                                         return formatExtents(shapeOf(input));
                                       }),
                       " and "));
  if (hasComplaint())
    return scalar(0);

  for (Factor &factor : factors)
    factor.value =
        squeeze(factor.value, factor.takeDims([&](char index, int64_t extent) {
          return extent != extents[index];
        }));
  auto isInAll = [&](char index) {
    return factors.size() == 2 &&
           factors[0].term.find(index) != StringRef::npos &&
           factors[1].term.find(index) != StringRef::npos;
  };
  for (Factor &factor : factors)
    factor.value =
        fold(Fold::Sum, factor.value, factor.takeDims([&](char index, int64_t) {
          return !indices.result.contains(index) && !isInAll(index);
        }));

  const Factor &lhs = factors.front(), &rhs = factors.back();
  if (factors.size() == 1)
    return map(Indices::join({lhs.term}, indices.result), lhs.value,
               [](ScalarBuilder &s) { return s[0]; });
  std::string product = Indices::join({lhs.term, rhs.term}, indices.result);
  if (StringRef(lhs.term).find_first_not_of(indices.result) ==
      StringRef::npos) {
    Type type = promote({lhs.value, rhs.value});
    return map(product, {lhs.value, rhs.value},
               [&](ScalarBuilder &s) { return s[0].to(type) * s[1].to(type); });
  }
  return cast(contract(product, toFloat(lhs.value), toFloat(rhs.value)),
              promote({lhs.value, rhs.value}));
}

Value ArrayBuilder::matmul(Value lhs, Value rhs) {
  int64_t lhsRank = rankOf(lhs), rhsRank = rankOf(rhs);
  std::string batch =
      Indices::ofRank(std::max<int64_t>(std::max(lhsRank, rhsRank) - 2, 0));
  auto batchOf = [&](int64_t rank) {
    return StringRef(batch).take_back(std::max<int64_t>(rank - 2, 0)).str();
  };
  std::string row = lhsRank > 1 ? "x" : "", column = rhsRank > 1 ? "z" : "";
  return einsum(batchOf(lhsRank) + row + "y," + batchOf(rhsRank) + "y" +
                    column + "->" + batch + row + column,
                {lhs, rhs});
}
