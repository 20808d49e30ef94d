//===- Remap.cpp - Tensors that only rearrange another --------------------===//

#include "passes/partition/Remap.h"

#include "passes/simplify/Ranges.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace oslo;

/// The one dimension along which `op` moves elements, if it is such an op.
static std::optional<int64_t> getMovedDim(Operation *op) {
  if (!isa_and_nonnull<SliceOp, PadOp, ConcatOp, GatherOp, ScatterAddOp>(op))
    return std::nullopt;
  ShardingRule rule = cast<ShardableOp>(op).getShardingRule();
  if (rule.links.empty())
    return std::nullopt;
  return rule.links.front().front().dim;
}

int64_t oslo::countTaps(Operation *op) {
  if (!isa<GatherOp, ScatterAddOp>(op))
    return 1;
  return llvm::product_of(
      getTensorType(op->getOperand(1)).getShape().drop_front());
}

/// The elements of an integer tensor in row-major order, if they are known.
static Positions evaluateAll(Value tensor) {
  ArrayRef<int64_t> shape = getTensorType(tensor).getShape();
  if (auto reshape = tensor.getDefiningOp<ReshapeOp>())
    return evaluateAll(reshape.getInput());
  auto map = tensor.getDefiningOp<MapOp>();
  if (shape.size() <= 1 || !map) {
    KnownVectors vectors;
    const KnownVectors::Elements &elements = vectors.get(tensor);
    return {elements.begin(), elements.end()};
  }

  auto operands = llvm::map_to_vector<2>(map.getInputs(), evaluateAll);
  if (llvm::is_contained(operands, Positions()))
    return {};
  Indices indices = map.getParsedIndices();
  SmallVector<int64_t> strides = computeStrides(shape);
  Positions elements;
  for (int64_t flat = 0; flat < map.getType().getNumElements(); ++flat) {
    SmallVector<int64_t> index = delinearize(flat, strides);
    SmallVector<Interval> given;
    for (auto [term, operand] : llvm::zip_equal(indices.operands, operands)) {
      int64_t at = 0;
      for (char letter : term)
        at = at * shape[indices.result.find(letter)] +
             index[indices.result.find(letter)];
      given.push_back({operand[at], operand[at]});
    }
    auto [low, high] = evaluate(map, given);
    if (low != high)
      return {};
    elements.push_back(int32_t(low));
  }
  return elements;
}

Positions oslo::getFixedPositions(Operation *op) {
  std::optional<int64_t> dim = getMovedDim(op);
  if (!dim || isa<ConcatOp>(op))
    return {};
  int64_t from = getTensorType(op->getOperand(0)).getDimSize(*dim);
  int64_t to = getTensorType(op->getResult(0)).getDimSize(*dim);
  Positions positions;
  if (auto slice = dyn_cast<SliceOp>(op))
    positions = countFrom(slice.getStart(), to);
  else if (auto pad = dyn_cast<PadOp>(op))
    positions = countFrom(-int64_t(pad.getStart()), to);
  else
    positions = evaluateAll(op->getOperand(1));
  int64_t limit = isa<ScatterAddOp>(op) ? to : from;
  for (int32_t &position : positions)
    if (position < 0 || position >= limit)
      position = kFill;
  return positions;
}

Positions Remap::translate(int64_t dim, Positions wanted) const {
  if (!positions[dim].empty())
    for (int32_t &position : wanted)
      if (position >= 0)
        position = positions[dim][position];
  return wanted;
}

namespace {
struct Tracer {
  Remap trace(Value value, int depth) const;
  std::optional<Remap> traceConcat(ConcatOp op, int depth) const;
  std::optional<Remap> traceOp(Operation *op, int depth) const;

  ArrayRef<int64_t> dims;
  double fill;
};
} // namespace

std::optional<Remap> Tracer::traceConcat(ConcatOp op, int depth) const {
  int64_t dim = op.getDim();
  std::optional<Remap> whole;
  Positions joined;
  for (Value input : op.getInputs()) {
    Remap part = trace(input, depth);
    llvm::append_range(
        joined, part.translate(
                    dim, countFrom(0, getTensorType(input).getDimSize(dim))));
    part.positions[dim].clear();
    if (whole &&
        (part.source != whole->source || part.positions != whole->positions))
      return std::nullopt;
    whole = std::move(part);
  }
  whole->positions[dim] = std::move(joined);
  return whole;
}

std::optional<Remap> Tracer::traceOp(Operation *op, int depth) const {
  std::optional<int64_t> dim = getMovedDim(op);
  if (!dim || !llvm::is_contained(dims, *dim) || isa<ScatterAddOp>(op) ||
      getTensorType(op->getOperand(0)).getRank() !=
          getTensorType(op->getResult(0)).getRank())
    return std::nullopt;
  if (auto concat = dyn_cast<ConcatOp>(op))
    return traceConcat(concat, depth);
  Positions taken = getFixedPositions(op);
  auto pad = dyn_cast<PadOp>(op);
  if (taken.empty() || (llvm::is_contained(taken, kFill) &&
                        fill != (pad ? double(int64_t(pad.getFill())) : 0)))
    return std::nullopt;
  Remap remap = trace(op->getOperand(0), depth);
  remap.positions[*dim] = remap.translate(*dim, std::move(taken));
  return remap;
}

Remap Tracer::trace(Value value, int depth) const {
  if (depth > 0)
    if (std::optional<Remap> remap = traceOp(value.getDefiningOp(), depth - 1))
      return *remap;
  return Remap::of(value);
}

Remap Remap::of(Value value) {
  return {value, SmallVector<Positions, 0>(getTensorType(value).getRank())};
}

Remap Remap::trace(Value value, ArrayRef<int64_t> dims, double fill) {
  // Each concatenation multiplies the work. A mirrored volume needs nine steps.
  constexpr int kMaxDepth = 10;
  return Tracer{dims, fill}.trace(value, kMaxDepth);
}
