//===- CudaMath.cpp - Functions in fewer instructions than libdevice ------===//
//
// With libdevice's exp and tanh, a kernel on 16-bit tensors waits for its
// arithmetic and not for memory.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/cuda/Cuda.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/PatternMatch.h"

#include <numbers>

using namespace mlir;
using namespace oslo;

static Value getNumber(ImplicitLocOpBuilder &b, double value) {
  return arith::ConstantOp::create(b, b.getF32FloatAttr(float(value)));
}

/// Of `factor * x`.
static Value buildExp(ImplicitLocOpBuilder &b, Value x, double factor = 1) {
  Value exponent =
      arith::MulFOp::create(b, x, getNumber(b, factor * std::numbers::log2e));
  return LLVM::CallIntrinsicOp::create(
             b, x.getType(), b.getStringAttr("llvm.nvvm.ex2.approx.ftz"),
             exponent)
      .getResult(0);
}

/// As 1 - 2 / (exp(2x) + 1), except near zero, where that cancels.
static Value buildTanh(ImplicitLocOpBuilder &b, Value x) {
  constexpr double kLinearBelow = 0x1p-7;
  Value one = getNumber(b, 1);
  Value inverse = NVVM::RcpApproxFtzF32Op::create(
      b, x.getType(), arith::AddFOp::create(b, buildExp(b, x, 2), one));
  Value far = math::FmaOp::create(b, inverse, getNumber(b, -2), one);
  Value isNear = arith::CmpFOp::create(b, arith::CmpFPredicate::OLT,
                                       LLVM::FAbsOp::create(b, x),
                                       getNumber(b, kLinearBelow));
  return arith::SelectOp::create(b, isNear, x, far);
}

using BuildLane = function_ref<Value(ImplicitLocOpBuilder &, ArrayRef<Value>)>;

static void replaceLanes(Operation *op, PatternRewriter &rewriter,
                         BuildLane build) {
  ImplicitLocOpBuilder b(op->getLoc(), rewriter);
  auto type = dyn_cast<VectorType>(op->getResult(0).getType());
  if (!type)
    return rewriter.replaceOp(op, build(b, llvm::to_vector(op->getOperands())));
  SmallVector<Value> lanes;
  for (int64_t lane : llvm::seq(type.getNumElements())) {
    SmallVector<Value> operands;
    for (Value operand : op->getOperands())
      operands.push_back(vector::ExtractOp::create(b, operand, lane));
    lanes.push_back(build(b, operands));
  }
  rewriter.replaceOpWithNewOp<vector::FromElementsOp>(op, type, lanes);
}

template <typename Op>
static LogicalResult approximate(Op op, PatternRewriter &rewriter) {
  if (!bitEnumContainsAll(op.getFastmath(), arith::FastMathFlags::afn))
    return failure();
  replaceLanes(op, rewriter, [](ImplicitLocOpBuilder &b, ArrayRef<Value> x) {
    return std::is_same_v<Op, math::ExpOp> ? buildExp(b, x[0])
                                           : buildTanh(b, x[0]);
  });
  return success();
}

/// LLVM finds the one instruction that keeps a NaN only for scalars.
template <typename Op>
static LogicalResult unroll(Op op, PatternRewriter &rewriter) {
  if (!isa<VectorType>(op.getType()))
    return failure();
  replaceLanes(op, rewriter,
               [](ImplicitLocOpBuilder &b, ArrayRef<Value> x) -> Value {
                 return Op::create(b, x[0], x[1]);
               });
  return success();
}

/// Where rounded values are used again, LLVM rounds them one by one, on the
/// unit that also computes exp, at a fraction of the rate of pairs.
static LogicalResult roundInPairs(arith::TruncFOp op,
                                  PatternRewriter &rewriter) {
  auto type = dyn_cast<VectorType>(op.getType());
  if (!type || type.getNumElements() % 2 != 0 ||
      llvm::none_of(op->getUsers(), llvm::IsaPred<arith::ExtFOp>))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  StringAttr name =
      b.getStringAttr(type.getElementType().isBF16() ? "llvm.nvvm.ff2bf16x2.rn"
                                                     : "llvm.nvvm.ff2f16x2.rn");
  SmallVector<Value> lanes;
  for (int64_t lane = 0; lane < type.getNumElements(); lane += 2) {
    Value low = vector::ExtractOp::create(b, op.getIn(), lane);
    Value high = vector::ExtractOp::create(b, op.getIn(), lane + 1);
    Value pair = LLVM::CallIntrinsicOp::create(
                     b, VectorType::get(2, type.getElementType()), name,
                     ValueRange{high, low})
                     .getResult(0);
    for (int64_t half : {0, 1})
      lanes.push_back(vector::ExtractOp::create(b, pair, half));
  }
  rewriter.replaceOpWithNewOp<vector::FromElementsOp>(op, type, lanes);
  return success();
}

void codegen::populateCudaMathPatterns(RewritePatternSet &patterns) {
  patterns.add(approximate<math::ExpOp>);
  patterns.add(approximate<math::TanhOp>);
  patterns.add(unroll<arith::MaximumFOp>);
  patterns.add(unroll<arith::MinimumFOp>);
  patterns.add(roundInPairs);
}
