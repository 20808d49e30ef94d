//===- Roots.cpp - Which values are computed only once --------------------===//

#include "passes/codegen/fuse/Roots.h"

#include "dialects/oslo/Windows.h"
#include "passes/codegen/kernel/Space.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

// Costs are in bytes of memory traffic, and work in simple instructions.
constexpr double kBytesPerInstruction = 1.0 / 8;
constexpr double kLoadWork = 2;
/// A CPU loads such lanes one by one.
constexpr double kCpuGatherWork = 16;
/// Bounds the size of a kernel, whose inlined ops may be needed at many places.
constexpr double kMaxInlinedWork = 256;
/// What is broadcast along a row is computed at most once for a vector.
constexpr double kVectorLength = 8;

static double getLaunchCost(Target target) {
  return target == Target::Cuda ? 8 << 20 : 8 << 10;
}

bool codegen::isFusible(Operation *op) {
  return isa<MapOp, ReduceOp, ReshapeOp, SliceOp, PadOp, ConcatOp, PoolOp,
             UnpoolOp, IotaOp, ConstantOp, GatherOp, ScatterOp>(op);
}

bool codegen::hidesCollectives(Operation *op) {
  auto costed = dyn_cast<CostedOp>(op);
  return costed && !isFusible(op) && costed.getCost().productFlops > 0;
}

/// Whether the lanes of a vector look at elements that are not adjacent.
static bool hasStridedWindows(Operation *op) {
  return TypeSwitch<Operation *, bool>(op)
      .Case<PoolOp, UnpoolOp>([](auto pooling) {
        return getWindows(pooling, pooling.getTaps()).back().stride > 1;
      })
      .Default(false);
}

/// For one element of the result.
static double getWork(Operation *op, Target target) {
  if (target == Target::Cpu && hasStridedWindows(op))
    return double(countVisits(op)) * kCpuGatherWork;
  auto map = dyn_cast<MapOp>(op);
  if (!map)
    return isa<ReshapeOp>(op) ? 0 : double(countVisits(op));
  double work = 0;
  for (Operation &scalar : map.getBody()->without_terminator())
    work +=
        TypeSwitch<Operation *, double>(&scalar)
            .Case<arith::ConstantOp, SettingOp>([](auto) { return 0; })
            .Case<arith::DivFOp, math::SqrtOp, math::RsqrtOp>(
                [](auto) { return 6; })
            .Default(isa<math::MathDialect>(scalar.getDialect()) ? 24.0 : 1.0);
  return std::max(work, 1.0);
}

namespace {

/// How an op uses an operand.
struct Access {
  /// How many times it asks for an element.
  double count = 0;
  /// As in `Read`.
  bool aligned = false;
};

/// A value with all that is inlined into it.
struct Expression {
  SmallVector<Read> reads;
  double work = 0;
};

/// What all users ask of a value.
struct Demand {
  bool needsBuffer = false, broadcast = false;
  /// Elements to compute if it is inlined, and to fetch from memory if not.
  double evaluations = 0, fetches = 0;
};

} // namespace

/// Empty if the operand must be in memory.
static std::optional<Access> getAccess(OpOperand &use) {
  Operation *op = use.getOwner();
  if (!isFusible(op) || getTiedOperand(op->getResult(0)) == &use)
    return std::nullopt;
  Value result = op->getResult(0);
  if (auto map = dyn_cast<MapOp>(op)) {
    Indices indices = map.getParsedIndices();
    StringRef term = indices.operands[use.getOperandNumber()];
    return Access{double(getNumElements(result)),
                  dropUnitIndices(indices.result, result)
                      .starts_with(dropUnitIndices(term, use.get()))};
  }
  if (isa<PoolOp, UnpoolOp>(op))
    return Access{double(getNumElements(result)) * double(countVisits(op))};
  return Access{
      double(getNumElements(isa<SliceOp, GatherOp>(op) ? result : use.get())),
      isa<ReshapeOp, ReduceOp>(op)};
}

static void addDemand(Value value, Demand &demand) {
  double size = getNumElements(value);
  for (OpOperand &use : value.getUses()) {
    if (auto reshape = dyn_cast<ReshapeOp>(use.getOwner())) {
      addDemand(reshape, demand);
    } else if (std::optional<Access> access = getAccess(use)) {
      double count = access->count;
      demand.broadcast |= access->count > size;
      demand.fetches += std::min(access->count, size);
      demand.evaluations += access->aligned
                                ? std::max<double>(count / kVectorLength, size)
                                : count;
    } else {
      demand.needsBuffer = true;
    }
  }
}

static double getElementBytes(Value tensor) {
  return static_cast<double>(getByteSize(tensor.getType())) /
         getNumElements(tensor);
}

static bool shouldInline(Operation *op, const Expression &expression,
                         Target target) {
  if (!isFusible(op) || isa<ReduceOp, ScatterOp>(op))
    return false;
  if (isa<ReshapeOp>(op))
    return true;
  Value result = op->getResult(0);
  Demand demand;
  addDemand(result, demand);
  if (demand.needsBuffer || expression.work > kMaxInlinedWork)
    return false;

  double size = getNumElements(result);
  double sourceBytes = 0;
  for (Read read : expression.reads)
    sourceBytes += getElementBytes(read.source) *
                   std::min(getNumElements(read.source) / size, 1.0);
  double inlining =
      (demand.evaluations - size) * expression.work * kBytesPerInstruction +
      (demand.fetches - size) * sourceBytes;
  double storing = (size + demand.fetches) * getElementBytes(result);
  // Under a broadcast, a root can seldom share the kernel of its users.
  if (demand.broadcast)
    storing += getLaunchCost(target) +
               demand.evaluations * kLoadWork * kBytesPerInstruction;
  return inlining < storing;
}

static void addRead(SmallVector<Read> &reads, Read read) {
  auto *known = llvm::find_if(
      reads, [&](Read other) { return other.source == read.source; });
  if (known == reads.end())
    reads.push_back(read);
  else
    known->aligned &= read.aligned;
}

std::vector<Root> codegen::findRoots(Block &body, Target target) {
  std::vector<Root> roots;
  DenseMap<Value, Expression> inlined;
  for (Operation &op : body) {
    Expression expression{{}, getWork(&op, target)};
    for (OpOperand &use : op.getOpOperands()) {
      bool aligned = getAccess(use).value_or(Access()).aligned;
      auto operand = inlined.find(use.get());
      if (operand == inlined.end()) {
        addRead(expression.reads, {use.get(), aligned});
        continue;
      }
      expression.work += operand->second.work;
      for (Read read : operand->second.reads)
        addRead(expression.reads, {read.source, aligned && read.aligned});
    }
    if (shouldInline(&op, expression, target))
      inlined[op.getResult(0)] = std::move(expression);
    else
      roots.push_back({&op, std::move(expression.reads)});
  }
  return roots;
}
