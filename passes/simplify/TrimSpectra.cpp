//===- TrimSpectra.cpp - Modes that need not be computed ------------------===//
//
// A Fourier layer keeps a few modes of a transform, and writes its results into
// zeros for the inverse. So a transform here takes only slices of its operand
// where the rest is zero, and slices move up until they vanish in a transform
// or in the concats that such writes are made of.
//
//===----------------------------------------------------------------------===//

#include "dialects/oslo/Segment.h"
#include "dialects/oslo/TensorBuilder.h"
#include "passes/simplify/CleanUp.h"

#include "mlir/Pass/Pass.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/SmallSet.h"

namespace oslo {
#define GEN_PASS_DEF_TRIMSPECTRAPASS
#include "passes/simplify/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;
using llvm::BitVector;

namespace {
/// For each operand, its dimension that runs along one of the result, if any.
using OperandDims = SmallVector<std::optional<int64_t>>;

/// The positions along a dimension at which a tensor may be other than zero.
class Supports {
public:
  BitVector get(Value value, int64_t dim);

private:
  BitVector compute(Operation *op, int64_t dim);
  BitVector computeAcross(Operation *op, int64_t dim, const OperandDims &dims);
  bool isZero(Value value);

  DenseMap<std::pair<Value, int64_t>, BitVector> known;
};
} // namespace

static int64_t getExtent(Value value, int64_t dim) {
  return getTensorType(value).getDimSize(dim);
}

/// Nothing unless `op` is cheap or a transform, and keeps `dim` as it is.
static std::optional<OperandDims> traceDim(Operation *op, int64_t dim) {
  if (!isa<MapOp, ReshapeOp, SliceOp, PadOp, ConcatOp, FourierOp>(op))
    return std::nullopt;
  ShardingRule rule = cast<ShardableOp>(op).getShardingRule();
  int factor = rule.results[0][dim];
  if (factor == ShardingRule::kWhole || rule.factors[factor].onlyEven)
    return std::nullopt;
  OperandDims dims;
  for (ArrayRef<int> factors : rule.operands)
    if (const int *found = llvm::find(factors, factor); found != factors.end())
      dims.emplace_back(found - factors.begin());
    else
      dims.emplace_back();
  return dims;
}

//===----------------------------------------------------------------------===//
// Zeros
//===----------------------------------------------------------------------===//

BitVector Supports::get(Value value, int64_t dim) {
  if (auto found = known.find({value, dim}); found != known.end())
    return found->second;
  BitVector support = compute(value.getDefiningOp(), dim);
  return known[{value, dim}] = support;
}

bool Supports::isZero(Value value) {
  if (getTensorType(value).getRank() > 0)
    return get(value, 0).none();
  auto map = value.getDefiningOp<MapOp>();
  return map && map.getInputs().empty() && map.isLinearIn({});
}

/// An op gives zero wherever all the operands that it is linear in are zero.
BitVector Supports::computeAcross(Operation *op, int64_t dim,
                                  const OperandDims &dims) {
  auto extent = unsigned(getExtent(op->getResult(0), dim));
  BitVector support(extent, true);
  auto tryLinearIn = [&](ArrayRef<bool> marked) {
    if (!cast<ShardableOp>(op).isLinearIn(marked))
      return;
    BitVector any(extent);
    for (auto [operand, own, isMarked] :
         llvm::zip_equal(op->getOperands(), dims, marked))
      if (isMarked)
        any |= own ? get(operand, *own) : BitVector(extent, !isZero(operand));
    support &= any;
  };
  tryLinearIn(llvm::map_to_vector(op->getOperands(), isFloatTensor));
  if (isa<MapOp>(op))
    for (Value one : llvm::make_filter_range(op->getOperands(), isFloatTensor))
      tryLinearIn(llvm::map_to_vector(
          op->getOperands(), [&](Value operand) { return operand == one; }));
  return support;
}

BitVector Supports::compute(Operation *op, int64_t dim) {
  if (std::optional<OperandDims> dims = traceDim(op, dim))
    return computeAcross(op, dim, *dims);
  BitVector support(getExtent(op->getResult(0), dim));
  auto place = [&](Value part, int64_t start) {
    BitVector own = get(part, dim);
    for (int64_t position : own.set_bits())
      if (position + start >= 0 && position + start < support.size())
        support.set(position + start);
    return start + getExtent(part, dim);
  };
  if (auto slice = dyn_cast<SliceOp>(op)) {
    place(slice.getInput(), -slice.getStart());
  } else if (auto pad = dyn_cast<PadOp>(op); pad && pad.getFill() == 0) {
    place(pad.getInput(), pad.getStart());
  } else if (isa<ConcatOp>(op)) {
    int64_t start = 0;
    for (Value part : op->getOperands())
      start = place(part, start);
  } else {
    support.set();
  }
  return support;
}

/// The first position and the end of each run. The low frequencies are two
/// runs, at both ends; more would cost more than they save.
static SmallVector<std::pair<int, int>> listRuns(const BitVector &support) {
  SmallVector<std::pair<int, int>> runs;
  for (unsigned position : support.set_bits())
    if (runs.empty() || runs.back().second != int(position))
      runs.emplace_back(position, position + 1);
    else
      ++runs.back().second;
  if (runs.size() > 2 ||
      (runs.size() == 2 && 2 * support.count() > support.size()))
    return {{runs.front().first, runs.back().second}};
  return runs;
}

static Value skipZeros(FourierOp op, Supports &supports) {
  int64_t dim = op.getDim();
  auto runs = listRuns(supports.get(op.getInput(), dim));
  if (runs.empty() ||
      runs[0].second - runs[0].first == getExtent(op.getInput(), dim))
    return nullptr;
  TensorBuilder b(op);
  Value total;
  for (auto [start, end] : runs) {
    Value modes = b.slice(op.getInput(), dim, start, end - start);
    auto part = cast<FourierOp>(b.clone(*op));
    part.getInputMutable().set(modes);
    part.setInputStart(op.getInputStart() + start);
    total = total ? b.add(total, part) : part;
  }
  return total;
}

//===----------------------------------------------------------------------===//
// Slices
//===----------------------------------------------------------------------===//

/// Whether slices read less of `value` than there is, and nothing else does.
static bool isPartlyRead(Value value) {
  llvm::SmallSet<std::tuple<int64_t, int64_t, int64_t>, 4> distinct;
  int64_t read = 0;
  for (Operation *user : value.getUsers()) {
    auto slice = dyn_cast<SliceOp>(user);
    if (!slice)
      return false;
    int64_t count = slice.getType().getNumElements();
    if (distinct.insert({slice.getDim(), slice.getStart(), count}).second)
      read += count;
  }
  return read < getTensorType(value).getNumElements();
}

/// Whether a slice that moves up from here ends in a transform or a concat.
static bool absorbsSlice(Value value, int64_t dim, int steps = 32) {
  Operation *op = value.getDefiningOp();
  std::optional<OperandDims> dims = traceDim(op, dim);
  if (isa<FourierOp>(op) || (isa<MapOp>(op) && op->getNumOperands() == 0) ||
      (!dims && isa<ConcatOp, PadOp>(op)))
    return true;
  if (!dims && isa<SliceOp>(op))
    dims = {{dim}};
  if (!dims || steps == 0)
    return false;
  // Each branch halves the search, which so stays small.
  steps = op->getNumOperands() > 1 ? steps / 2 : steps - 1;
  return llvm::any_of(llvm::zip_equal(op->getOperands(), *dims),
                      [&](auto each) {
                        auto [operand, own] = each;
                        return own && absorbsSlice(operand, *own, steps);
                      });
}

static Value sliceParts(TensorBuilder &b, SliceOp slice, ValueRange parts,
                        int64_t start) {
  int64_t dim = slice.getDim(), end = start + getExtent(slice, dim);
  SmallVector<Value> kept;
  for (Value part : parts) {
    int64_t extent = getExtent(part, dim), first = std::max<int64_t>(start, 0);
    if (int64_t count = std::min(end, extent) - first; count > 0)
      kept.push_back(b.slice(part, dim, first, count));
    start -= extent;
    end -= extent;
  }
  return kept.size() == 1 ? kept.front() : b.concat(kept, dim);
}

static Value slicePadded(TensorBuilder &b, SliceOp slice, PadOp pad) {
  int64_t dim = slice.getDim(), start = slice.getStart() - pad.getStart();
  int64_t extent = getExtent(slice, dim);
  if (start + extent <= 0 || start >= getExtent(pad.getInput(), dim))
    return b.splat(slice.getType(), double(pad.getFill()));
  return b.pad(sliceParts(b, slice, pad.getInput(), start), dim,
               std::max<int64_t>(-start, 0), extent, pad.getFill());
}

/// Of the transformed dimension, or else of the real part.
static Value sliceTransform(TensorBuilder &b, SliceOp slice, FourierOp whole) {
  bool isOfModes = slice.getDim() == whole.getDim();
  if (!isOfModes && (slice.getStart() != 0 || whole.getHalf()))
    return nullptr;
  auto op = cast<FourierOp>(b.clone(*whole));
  ArrayRef<int64_t> shape = slice.getType().getShape();
  op.getResult().setType(op.getType().clone(shape.drop_back(!isOfModes)));
  op.setResultStart(op.getResultStart() + slice.getStart());
  op.setRealResult(op.getRealResult() || !isOfModes);
  return b.reshape(op, shape);
}

static Value moveUp(SliceOp slice) {
  Value whole = slice.getInput();
  Operation *source = whole.getDefiningOp();
  int64_t dim = slice.getDim(), start = slice.getStart();
  if (!absorbsSlice(whole, dim))
    return nullptr;
  TensorBuilder b(slice);
  b.setLoc(source->getLoc());
  std::optional<OperandDims> dims = traceDim(source, dim);
  auto earlier = dyn_cast<SliceOp>(source);
  if (earlier && !dims)
    return b.slice(earlier.getInput(), dim, earlier.getStart() + start,
                   getExtent(slice, dim));
  // Two slices that are stuck must not overtake each other for ever.
  if (earlier && earlier.getDim() < dim)
    return nullptr;
  if (auto pad = dyn_cast<PadOp>(source); pad && !dims)
    return slicePadded(b, slice, pad);
  if (isa<ConcatOp>(source) && !dims)
    return sliceParts(b, slice, source->getOperands(), start);
  if (isa<MapOp, FourierOp>(source) && source->getNumOperands() > 0 &&
      !isPartlyRead(whole))
    return nullptr;
  if (!dims)
    return sliceTransform(b, slice, cast<FourierOp>(source));

  SmallVector<Value> operands;
  for (auto [operand, own] : llvm::zip_equal(source->getOperands(), *dims))
    operands.push_back(
        own ? b.slice(operand, *own, start, getExtent(slice, dim)) : operand);
  Operation *part = b.clone(*source);
  part->setOperands(operands);
  part->getResult(0).setType(slice.getType());
  return part->getResult(0);
}

namespace {
struct TrimSpectraPass : oslo::impl::TrimSpectraPassBase<TrimSpectraPass> {
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model))
      return signalPassFailure();
    for (bool changed = !model->getOps<FourierOp>().empty();
         std::exchange(changed, false);) {
      Supports supports;
      for (Operation &op : *model->getBody()) {
        Value trimmed;
        if (auto slice = dyn_cast<SliceOp>(op))
          trimmed = moveUp(slice);
        else if (auto fourier = dyn_cast<FourierOp>(op))
          trimmed = skipZeros(fourier, supports);
        if (trimmed)
          op.getResult(0).replaceAllUsesWith(trimmed);
        changed |= bool(trimmed);
      }
      eraseUnused(*model);
    }
  }
};
} // namespace
