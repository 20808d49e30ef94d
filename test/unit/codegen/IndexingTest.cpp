//===- IndexingTest.cpp - Scatters and running sums ----------------------===//

#include "test/unit/codegen/KernelTest.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::test;

namespace {

class IndexingTest : public KernelTest {
protected:
  /// Whole numbers, whose sums are the same in any order.
  Value addWholes(ArrayRef<int64_t> shape) {
    return b.map(addInput(shape, i32, -99, 99),
                 [](ScalarBuilder &s) { return s[0].toFloat(); });
  }
};

TEST_P(IndexingTest, SharesTheEdgesOfAGraphOut) {
  constexpr int64_t kEdges = 12300, kNodes = 21;
  for (auto [graphs, features] : {std::pair{1, 1}, {2, 19}}) {
    reset();
    Value messages = addWholes({graphs, kEdges, features});
    Value targets = addInput({graphs, kEdges}, i32, -1, kNodes + 1);
    auto scatter = [&](Reduction kind, Value into) {
      return b.scatter(kind, messages, targets, kNodes, /*dim=*/1, /*batch=*/1,
                       into);
    };
    check({scatter(Reduction::Max, /*into=*/{}),
           scatter(Reduction::Sum, addWholes({graphs, kNodes, features}))});
  }
}

TEST_P(IndexingTest, RunningSumsGoBothWays) {
  Value x = addInput(5, i32, {1, 2, 3, 4, 5});
  finish({b.cumsum(x, /*dim=*/0), b.cumsum(x, /*dim=*/0, /*reverse=*/true)});
  fuseAndRun();
  EXPECT_EQ(found.at(0), (Tensor{1, 3, 6, 10, 15}));
  EXPECT_EQ(found.at(1), (Tensor{15, 14, 12, 9, 5}));
}

OSLO_TEST_BOTH_TARGETS(IndexingTest);

} // namespace
