//===- RandomProgramTest.cpp - Random graphs of all primitives ------------===//
//
// All values are small whole numbers, so every order of summing gives the same
// bits, and results must match exactly.
//
//===----------------------------------------------------------------------===//

#include "test/unit/codegen/KernelTest.h"

#include "passes/codegen/kernel/Space.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <numeric>

using namespace mlir;
using namespace oslo;
using namespace oslo::test;

using codegen::getNumElements;

namespace {

class RandomProgramTest : public KernelTest {
protected:
  using Shape = SmallVector<int64_t>;
  static constexpr int64_t kMaxElements = 40000;

  void checkProgram(unsigned seed) {
    constexpr int kOps = 12;
    random.seed(seed);
    reset();
    values = {input(pickShape(1 + below(4)))};
    while (values.size() < kOps) {
      Value x = below(2) ? values.back() : pick<Value>(values);
      if (Value next = addOp(x); next && getNumElements(next) <= kMaxElements)
        values.push_back(next);
    }
    SmallVector<Value> results;
    for (Value value : values)
      if (value.use_empty() || value == values.back() || below(6) == 0)
        results.push_back(value);
    check(results);
  }

private:
  int64_t below(int64_t limit) { return random() % limit; }
  template <typename T> T pick(ArrayRef<T> from) {
    return from[below(from.size())];
  }
  Type pickType() { return pick<Type>({f32, f32, bf16, b.getF16Type()}); }
  /// Up to `limit`, and often a whole number of vectors.
  int64_t pickOffset(int64_t limit) {
    return below(limit + 1) & pick<int64_t>({-1, -8, -16});
  }

  Shape pickShape(int64_t rank) {
    Shape shape(rank);
    do {
      for (int64_t &extent : shape)
        extent = pick<int64_t>(
            {1, 2, 3, 4, 7, 8, 16, 20, 32, 37, 48, 64, 130, 1104});
    } while (ShapedType::getNumElements(shape) > kMaxElements / 2);
    return shape;
  }

  Value input(ArrayRef<int64_t> shape, Type element = {}) {
    Tensor tensor(ShapedType::getNumElements(shape));
    std::ranges::generate(tensor, [&] { return below(9) - 4; });
    return addInput(shape, element ? element : pickType(), tensor);
  }

  /// An earlier value of that type, or else a new input.
  Value find(ArrayRef<int64_t> shape, Type element = {}) {
    for (Value value : llvm::reverse(values))
      if (getTensorType(value).getShape() == shape && below(4) &&
          (!element || getTensorType(value).getElementType() == element))
        return value;
    return input(shape, element);
  }

  /// Keeps numbers small, but unlike a clamp still depends on all of them.
  static Scalar wrap(ScalarBuilder &s, Scalar x) {
    Scalar whole = s.wrap(arith::FPToSIOp::create(s, s.getI32Type(), x.get()));
    return whole.apply<arith::RemSIOp>(whole.like(11)).toFloat();
  }
  Value wrap(Value x) {
    return b.map(x, [](ScalarBuilder &s) { return wrap(s, s[0]); }, pickType());
  }

  std::string shuffled(std::string term) {
    if (below(3) == 0)
      llvm::shuffle(term.begin(), term.end(), random);
    return term;
  }
  /// Often a prefix or a suffix.
  std::string pickPart(StringRef term) {
    if (int64_t size = below(term.size() + 1); below(3))
      return (below(2) ? term.take_front(size) : term.take_back(size)).str();
    std::string part;
    llvm::copy_if(term, std::back_inserter(part),
                  [&](char) { return below(2); });
    return part;
  }
  static Shape getShape(StringRef part, ArrayRef<int64_t> all) {
    return llvm::map_to_vector(part,
                               [&](char index) { return all[index - 'a']; });
  }

  Value addMap(Value x, StringRef part, Value y) {
    std::string term = Indices::ofRank(getTensorType(x).getRank());
    return b.map(
        Indices::join({term, part}, shuffled(term)), {x, y},
        [](ScalarBuilder &s) {
          return wrap(s, s[0] * 2 + (s[1].isFloat() ? s[1] : s[1].toFloat()));
        },
        pickType());
  }

  Value addReshape(Value x) {
    Shape shape;
    int64_t rest = getNumElements(x);
    for (int64_t extent : pickShape(below(3))) {
      shape.insert(shape.begin(), std::gcd(rest, extent));
      rest /= shape.front();
    }
    shape.insert(shape.begin(), rest);
    return b.reshape(x, shape);
  }

  Value addContraction(Value x) {
    Shape all(getTensorType(x).getShape());
    std::string lhs = Indices::ofRank(all.size());
    std::string added(1, 'a' + all.size());
    all.push_back(1 + below(3));
    std::string shared = pickPart(lhs),
                batch = below(2) ? pickPart(shared) : "";
    std::string result;
    for (char index : lhs)
      if (!StringRef(shared).contains(index) ||
          StringRef(batch).contains(index))
        result += index;
    result = shuffled(result + added);
    std::string rhs = shuffled(shared + added);
    Value y = input(getShape(rhs, all), getTensorType(x).getElementType());
    auto type = RankedTensorType::get(getShape(result, all), f32);
    Value into = below(2) ? find(type.getShape(), f32) : nullptr;
    return wrap(ContractOp::create(b, type, Indices::join({lhs, rhs}, result),
                                   x, y, into));
  }

  Value addConstant(ArrayRef<int64_t> shape) {
    auto type =
        RankedTensorType::get(shape, pick<Type>({f32, i32, b.getI1Type()}));
    Type element = type.getElementType();
    SmallVector<Attribute> data(type.getNumElements());
    for (Attribute &attr : data)
      attr = element.isFloat()
                 ? Attribute(b.getFloatAttr(element, below(9) - 4))
                 : b.getIntegerAttr(element, -below(2));
    return b.constant(DenseElementsAttr::get(type, data));
  }

  Value addGather(Value x, int64_t dim) {
    ArrayRef<int64_t> shape = getTensorType(x).getShape();
    int64_t batch = below(dim + 1);
    Shape lookups(shape.take_front(batch));
    lookups.append(below(3), 1 + below(6));
    return b.gather(x, addInput(lookups, i32, -1, shape[dim] + 1), dim,
                    /*frozen=*/{}, batch);
  }

  Value addScatter(Value x, int64_t dim) {
    ArrayRef<int64_t> shape = getTensorType(x).getShape();
    int64_t batch = below(dim + 1), rows = 1 + below(9);
    Shape lookups(shape.take_front(batch));
    lookups.push_back(shape[dim]);
    RankedTensorType table = withExtent(getTensorType(x), dim, rows);
    Value into = below(2) ? find(table.getShape(), f32) : nullptr;
    Value result =
        b.scatter(pick<Reduction>({Reduction::Sum, Reduction::Max}), x,
                  addInput(lookups, i32, -1, rows + 1), rows, dim, batch, into);
    // A row with no update may be infinite.
    return b.map(
        result, [](ScalarBuilder &s) { return wrap(s, s[0].max(s.f32(-5))); },
        pickType());
  }

  /// Moves the elements of `x` about as integers or booleans.
  Value addThroughIntegers(Value x, int64_t dim) {
    Type element = pick<Type>({i32, b.getI1Type()});
    Value y = b.map(x, [&](ScalarBuilder &s) { return s[0].to(element); });
    int64_t extent = getTensorType(x).getDimSize(dim);
    if (element == i32 && below(2))
      y = b.cumsum(y, dim);
    y = b.concat({b.pad(y, dim, /*start=*/1, extent + 1, /*fill=*/1), y}, dim);
    y = addGather(b.slice(y, dim, below(extent), extent), dim);
    return b.map(y, [](ScalarBuilder &s) { return wrap(s, s[0].toFloat()); });
  }

  Value addOp(Value x) {
    RankedTensorType type = getTensorType(x);
    ArrayRef<int64_t> shape = type.getShape();
    if (shape.empty() && below(2))
      return addMap(x, "", find(shape));
    if (shape.empty() || shape.size() > 5)
      return addReshape(x);
    std::string term = Indices::ofRank(shape.size());
    std::string part = pickPart(term);
    int64_t dim = below(shape.size()), extent = shape[dim];
    auto reduce = [&] {
      return wrap(b.reduce(pick<Reduction>({Reduction::Sum, Reduction::Max}),
                           Indices::join(StringRef(term), part), x));
    };
    switch (below(16)) {
    case 0:
      return addMap(x, term, find(shape));
    case 1:
      part = shuffled(part);
      return addMap(x, part, find(getShape(part, shape)));
    case 2:
      return addMap(x, term.substr(dim, 1), b.iota(extent));
    case 3:
      return reduce();
    case 4:
    case 5:
      return addMap(x, part, reduce());
    case 6:
      return addReshape(x);
    case 7: {
      int64_t start = pickOffset(extent - 1);
      return b.slice(x, dim, start,
                     extent - start - pickOffset(extent - start - 1));
    }
    case 8: {
      int64_t start = pickOffset(20);
      return b.pad(x, dim, start, start + extent + pickOffset(20),
                   below(3) - 1);
    }
    case 9: {
      int64_t other = below(2) ? extent : 1 + below(20);
      return b.concat(
          {find(withExtent(type, dim, other).getShape(), type.getElementType()),
           x},
          dim);
    }
    case 10:
      return addGather(x, dim);
    case 11:
      return addScatter(x, dim);
    case 12:
      return wrap(b.cumsum(b.convert(x, f32), dim, /*reverse=*/below(2)));
    case 13:
      part = shuffled(part);
      return addMap(x, part, addConstant(getShape(part, shape)));
    case 14:
      return addThroughIntegers(x, dim);
    default:
      return addContraction(x);
    }
  }

  SmallVector<Value> values;
};

TEST_P(RandomProgramTest, MatchesTheReference) {
  const char *wanted = std::getenv("OSLO_RANDOM_PROGRAMS");
  for (int seed = 0; seed < (wanted ? std::atoi(wanted) : 40); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    ASSERT_NO_FATAL_FAILURE(checkProgram(seed));
  }
}

OSLO_TEST_BOTH_TARGETS(RandomProgramTest);

} // namespace
