//===- Reductions.cpp - Reductions as steps that run in parallel ----------===//
//
// The steps follow from the shape and the target alone, and so does the order
// within each step. A reduction thus gives the same bits wherever it is fused.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/fuse/Legalize.h"
#include "passes/codegen/kernel/Space.h"

#include <numeric>

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

/// A row is one task, or one block of threads.
static bool isTooLong(int64_t rows, int64_t length) {
  constexpr int64_t kFewRows = 16;
  return length > (rows < kFewRows ? 1 << 15 : 1 << 18);
}

/// How many rows one step of a column reduction should take: enough to make its
/// outcome small beside its input, and few enough to fill the machine.
static int64_t getGroupRows(Sections sections, Target target) {
  constexpr int64_t kMinRows = 16, kCpuGroups = 64, kGpuSums = 3 << 19;
  int64_t maxGroups =
      target == Target::Cpu
          ? kCpuGroups
          : llvm::divideCeilSigned(kGpuSums, sections.outer * sections.inner);
  return std::max(kMinRows, sections.extent / maxGroups);
}

/// A divisor of `extent` that is a multiple of `unit`, and a little below or
/// above `wanted`.
static std::optional<int64_t> findDivisor(int64_t extent, int64_t wanted,
                                          int64_t unit) {
  constexpr int64_t kMaxDistance = 1 << 13;
  int64_t distance = std::min(wanted * 3 / 4, kMaxDistance);
  for (int64_t step = 0; step <= distance; step += unit)
    for (int64_t size : {wanted + step, wanted - step})
      if (extent % size == 0)
        return size;
  return std::nullopt;
}

namespace {

/// Builds a reduction of `Sections::extent`. Results are f32, in some shape.
struct Reducer {
  /// Reduces parts of about `wanted` elements, and sets `sections.extent` to
  /// their number. Only a sum can be padded, so this may do nothing.
  Value reduceParts(Value input, Sections &sections, int64_t wanted,
                    int64_t unit) {
    auto [outer, extent, inner] = sections;
    std::optional<int64_t> divisor = findDivisor(extent, wanted, unit);
    if (!divisor && kind != Reduction::Sum)
      return input;
    int64_t size = divisor.value_or(wanted);
    int64_t parts = llvm::divideCeil(extent, size);
    if (!divisor)
      input = b.pad(b.reshape(input, {outer, extent, inner}), /*dim=*/1,
                    /*start=*/0, parts * size);
    sections.extent = parts;
    return b.reduce(kind, "abc->ac",
                    b.reshape(input, {outer * parts, size, inner}));
  }

  Value reduceRows(Value input, int64_t rows, int64_t length) {
    constexpr int64_t kPartLength = 1 << 13, kVectorLength = 16;
    if (length == 1)
      return b.convert(input, b.getF32Type());
    if (isTooLong(rows, length)) {
      Sections sections{rows, length, 1};
      input = reduceParts(input, sections, kPartLength, kVectorLength);
      if (sections.extent < length)
        return reduceRows(input, rows, sections.extent);
    }
    return b.reduce(kind, "ab->a", b.reshape(input, {rows, length}));
  }

  /// Several short rows are taken as one, so that a warp reads adjacent bytes.
  int64_t countRowsToFold(Sections sections) const {
    constexpr int64_t kShortRow = 32, kFoldedRow = 256, kManyRows = 1 << 12;
    if (target == Target::Cpu || sections.inner >= kShortRow ||
        sections.extent < kManyRows)
      return 1;
    return std::gcd(sections.extent,
                    llvm::bit_floor<uint64_t>(kFoldedRow / sections.inner));
  }

  Value reduceColumns(Value input, Sections sections) {
    constexpr int64_t kMinColumns = 8;
    int64_t folded = countRowsToFold(sections);
    sections = {sections.outer, sections.extent / folded,
                sections.inner * folded};
    bool isWide = sections.inner >= kMinColumns;
    if (isWide)
      input = reduceParts(input, sections, getGroupRows(sections, target),
                          /*unit=*/1);
    sections = {sections.outer, sections.extent * folded,
                sections.inner / folded};
    auto [outer, extent, inner] = sections;
    input = b.reshape(input, {outer, extent, inner});
    if (isWide && target == Target::Cpu)
      return b.reduce(kind, "abc->ac", input);
    // As a row, each column gets a warp, and what follows, such as the addition
    // to a gradient, can join its kernel.
    return reduceRows(transpose(b, input, "abc", "acb"), outer * inner, extent);
  }

  bool isOneStep(Sections sections) const {
    if (sections.extent == 1)
      return false;
    if (sections.inner == 1)
      return !isTooLong(sections.outer, sections.extent);
    return sections.extent < 2 * getGroupRows(sections, target);
  }

  Value reduce(Value input, Sections sections) {
    auto [outer, extent, inner] = sections;
    if (inner == 1)
      return reduceRows(input, outer, extent);
    if (isOneStep(sections))
      return b.reduce(kind, "abc->ac",
                      b.reshape(input, {outer, extent, inner}));
    return reduceColumns(input, sections);
  }

  TensorBuilder &b;
  Reduction kind;
  Target target;
};

} // namespace

/// Moves the reduced dimensions up to the last of them.
static std::pair<Value, Sections> joinReducedDimensions(TensorBuilder &b,
                                                        ReduceOp op) {
  Indices indices = op.getParsedIndices();
  StringRef term = indices.operands[0];
  auto isKept = [&](char index) { return indices.result.contains(index); };
  StringRef head = term.rtrim(indices.result);
  std::string outer = filterIndices(head, isKept);
  std::string order = outer + filterIndices(head, std::not_fn(isKept)) +
                      term.drop_front(head.size()).str();
  Value input = transpose(b, op.getInput(), term, order);
  return {input, Sections::around(input, outer.size(), head.size())};
}

static Value reduceLegally(TensorBuilder &b, Reduction kind, StringRef from,
                           StringRef to, Value input, Target target) {
  auto op =
      b.reduce(kind, Indices::join(from, to), input).getDefiningOp<ReduceOp>();
  Value steps = legalizeReduction(b, op, target);
  if (!steps)
    return op;
  op.erase();
  return steps;
}

/// Joining a short last run to the other reduced dimensions would gather
/// element by element, so it is reduced after them. Null if there is none.
static Value reduceShortRunLast(TensorBuilder &b, ReduceOp op, Target target) {
  constexpr int64_t kMinRun = 32;
  Indices indices = op.getParsedIndices();
  StringRef term = indices.operands[0];
  StringRef run = term.substr(term.find_last_of(indices.result) + 1);
  int64_t length = llvm::product_of(
      op.getInput().getType().getShape().take_back(run.size()));
  if (length == 1 || length >= kMinRun)
    return nullptr;
  std::string between = (indices.result + run).str();
  Value partial =
      reduceLegally(b, op.getKind(), term, between, op.getInput(), target);
  return reduceLegally(b, op.getKind(), between, indices.result, partial,
                       target);
}

Value codegen::legalizeReduction(TensorBuilder &b, ReduceOp op, Target target) {
  Reducer reducer{b, op.getKind(), target};
  Type element = op.getType().getElementType();
  std::optional<Sections> adjacent = getReducedSections(op);
  if (adjacent && reducer.isOneStep(*adjacent) && element.isF32())
    return nullptr;
  if (Value result = adjacent ? nullptr : reduceShortRunLast(b, op, target))
    return b.convert(result, element);
  auto [input, sections] =
      adjacent ? std::pair<Value, Sections>(op.getInput(), *adjacent)
               : joinReducedDimensions(b, op);
  Value result = reducer.reduce(input, sections);
  return b.convert(b.reshape(result, op.getType().getShape()), element);
}
