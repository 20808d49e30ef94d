//===- MathTest.cpp - Scalar functions and roundings ----------------------===//

#include "test/unit/codegen/KernelTest.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::test;

namespace {

constexpr int64_t kSamples = 2003;
constexpr double kUlp = 0x1p-23;

class MathTest : public KernelTest {
protected:
  Value apply(StringRef name, ValueRange inputs) {
    return b.map(inputs, [&](ScalarBuilder &s) {
      ValueRange operands = s.getBlock()->getArguments();
      return s.wrap(s.create(s.getLoc(), s.getStringAttr(name), operands,
                             operands.front().getType())
                        ->getResult(0));
    });
  }

  Value addValues(Type element, Tensor values) {
    return addInput(values.size(), element, values);
  }
};

TEST_P(MathTest, FunctionsAreAccurate) {
  struct Case {
    const char *name;
    double low, high;
    Tolerance tolerance{4 * kUlp, 0};
  };
  for (auto [name, low, high, tolerance] : std::initializer_list<Case>{
           {"math.exp", -87, 88},
           {"math.expm1", -2, 2},
           {"math.log", 1e-3, 1e3},
           {"math.log2", 1e-3, 1e3},
           {"math.log1p", -0.5, 2},
           {"math.tanh", -10, 10},
           {"math.erf", -5, 5},
           {"math.sqrt", 0, 1e6},
           {"math.rsqrt", 1e-6, 1e6},
           {"math.sin", -1e7, 1e7, {kUlp, 0}},
           {"math.cos", -1e7, 1e7, {kUlp, 0}},
           {"math.tan", -1e3, 1e3},
           {"math.atan", -10, 10},
           {"math.exp2", -10, 10},
           {"math.floor", -9, 9, {}},
           {"math.ceil", -9, 9, {}},
           {"math.trunc", -9, 9, {}},
           {"math.round", -9, 9, {}},
           {"math.roundeven", -9, 9, {}},
       }) {
    SCOPED_TRACE(name);
    reset();
    check({apply(name, addInput(kSamples, f32, low, high)),
           apply(name, addInput({}, f32, low, high))},
          tolerance);
  }
}

TEST_P(MathTest, InfinitiesAndNansPassThrough) {
  for (const char *name : {"math.exp", "math.log", "math.tanh", "math.erf",
                           "math.rsqrt", "math.sin"}) {
    SCOPED_TRACE(name);
    reset();
    check(apply(name, addValues(f32, {-INFINITY, -200, 0, INFINITY, NAN})),
          {kUlp, 0});
  }
}

TEST_P(MathTest, PowersAndAnglesFollowTheCLibrary) {
  Tensor special{-INFINITY, -3, -2, -1, -0.5,     -0.0, 0,
                 0.5,       1,  2,  3,  INFINITY, NAN};
  Tensor bases, exponents;
  for (double base : special) {
    bases.insert(bases.end(), special.size(), base);
    llvm::append_range(exponents, special);
  }
  check({apply("math.powf", {addValues(f32, bases), addValues(f32, exponents)}),
         apply("math.powf", {addInput(kSamples, f32, 0, 1e6),
                             addInput(kSamples, f32, -5, 5)})},
        {kUlp, 0});
  reset();
  SmallVector<Value> points{addValues(f32, bases), addValues(f32, exponents)};
  check({apply("math.atan2", points), apply("math.copysign", points)},
        {4 * kUlp, 0});
}

TEST_P(MathTest, NarrowFloatsRoundToNearestEven) {
  Value x = addValues(f32, {1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1p-11, 1 + 0x3p-11,
                            1 + 0x1.01p-8, -0x1.FFFFFEp127, 65520, 0x1p-25,
                            INFINITY, NAN});
  // The widened copies show that values inside a kernel are rounded too.
  check({b.convert(x, bf16), b.convert(x, b.getF16Type()),
         b.convert(b.convert(apply("arith.negf", x), bf16), f32)});
}

TEST_P(MathTest, BooleansTakeAByte) {
  Value isLess = b.map({addInput(37, f32), addInput(37, f32)},
                       [](ScalarBuilder &s) { return s[0] < s[1]; });
  check({isLess,
         apply("arith.xori", {isLess, addInput(37, b.getI1Type(), 0, 2)})});
}

TEST_P(MathTest, IntegerDivisionNeverTraps) {
  finish(apply("arith.floordivsi", {addValues(i32, {-7, 7, 1, INT32_MIN}),
                                    addValues(i32, {2, 2, 0, -1})}));
  fuseAndRun();
  EXPECT_EQ(found.at(0), (Tensor{-4, 3, 1, INT32_MIN}));
}

OSLO_TEST_BOTH_TARGETS(MathTest);

} // namespace
