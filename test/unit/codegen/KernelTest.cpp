//===- KernelTest.cpp - Fused kernels against the reference ---------------===//

#include "test/unit/codegen/KernelTest.h"

#include "passes/codegen/Codegen.h"
#include "passes/codegen/fuse/Fuse.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Support/DebugStringHelper.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::test;

KernelTest::KernelTest() {
  DialectRegistry registry;
  registry.insert<OsloDialect, exec::ExecDialect>();
  registerCodegenDialects(registry);
  context.appendDialectRegistry(registry);
  context.loadAllAvailableDialects();
  options.settings[unsigned(Setting::RandomKey)] = 0x9ABCDEF1;
  options.settings[unsigned(Setting::SiteBase)] = 3;
  options.settings[unsigned(Setting::LearningRate)] =
      std::bit_cast<uint32_t>(0.5F);
  reset();
}

void KernelTest::reset() {
  auto created =
      func::FuncOp::create(b.getLoc(), "f", b.getFunctionType({}, {}));
  b.setInsertionPointToEnd(created.addEntryBlock());
  function = created.getOperation();
  arguments.clear();
}

Value KernelTest::addInput(ArrayRef<int64_t> shape, Type element,
                           Tensor values) {
  for (double &value : values)
    value = roundTo(element, value);
  arguments.push_back(std::move(values));
  return b.getBlock()->addArgument(RankedTensorType::get(shape, element),
                                   b.getLoc());
}

Value KernelTest::addInput(ArrayRef<int64_t> shape, Type element, double low,
                           double high) {
  Tensor values(ShapedType::getNumElements(shape));
  for (double &value : values) {
    value = low + (high - low) * (random() * 0x1p-32);
    value = element.isInteger() ? std::floor(value) : value;
  }
  return addInput(shape, element, std::move(values));
}

static void expandComposites(func::FuncOp function) {
  while (!function.getOps<ExpandableOp>().empty()) {
    ExpandableOp op = *function.getOps<ExpandableOp>().begin();
    TensorBuilder b(op);
    op->replaceAllUsesWith(op.expand(b));
    op.erase();
  }
  IRRewriter rewriter(function.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
}

static testing::AssertionResult
isNear(const Tensor &found, const Tensor &wanted, Tolerance tolerance) {
  for (auto [i, x, y] : llvm::enumerate(found, wanted)) {
    double allowed = tolerance.relative * std::abs(y) + tolerance.absolute;
    if (std::isfinite(y) ? !(std::abs(x - y) <= allowed)
                         : x != y && !(std::isnan(x) && std::isnan(y)))
      return testing::AssertionFailure()
             << "element " << i << " is " << x << ", not " << y;
  }
  return testing::AssertionSuccess();
}

void KernelTest::finish(ArrayRef<Value> results) {
  auto op = cast<func::FuncOp>(*function);
  func::ReturnOp::create(b, results);
  op.setType(b.getFunctionType(op.front().getArgumentTypes(),
                               ValueRange(results).getTypes()));
  expandComposites(op);
  ASSERT_TRUE(succeeded(verify(op)));
}

void KernelTest::fuseAndRun() {
  auto op = cast<func::FuncOp>(*function);
  fuseFunction(op, options.target);
  ASSERT_TRUE(succeeded(verify(op)));
  launches = llvm::range_size(op.getOps<FusionOp>());
  auto outcome = runFused(op.front(), arguments, options);
  ASSERT_TRUE(succeeded(outcome)) << debugString(op);
  found = *outcome;
}

void KernelTest::check(ArrayRef<Value> results, Tolerance tolerance) {
  ASSERT_NO_FATAL_FAILURE(finish(results));
  std::vector<Tensor> wanted =
      evaluate(*b.getBlock(), arguments, options.settings);
  ASSERT_NO_FATAL_FAILURE(fuseAndRun());
  for (auto [number, x, y] : llvm::enumerate(found, wanted))
    ASSERT_TRUE(isNear(x, y, tolerance)) << "in result " << number << " of\n"
                                         << debugString(**function);
}
