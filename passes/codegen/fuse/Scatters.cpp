//===- Scatters.cpp - Scatters as steps that run in parallel --------------===//

#include "passes/codegen/fuse/Legalize.h"
#include "passes/codegen/kernel/Kernel.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

/// The kernel works in the buffer of an `into`.
static Value scatterAfresh(TensorBuilder &b, Reduction kind, Value updates,
                           Value positions, RankedTensorType table, int64_t dim,
                           int64_t batch) {
  return b.scatter(kind, updates, positions, table.getDimSize(dim), dim, batch,
                   b.splat(table, kind == Reduction::Sum ? 0 : -INFINITY));
}

/// Every warp of a GPU looks at all positions, which takes longer than adding
/// up narrow updates. Those are cut into parts with a table each, as long as
/// the tables take less memory than the updates.
static int64_t countParts(ScatterOp op) {
  constexpr int64_t kMaxColumns = 128, kMinUpdates = 4096, kMaxParts = 64;
  auto [outer, updates, inner] = getUpdateSections(op);
  if (inner > kMaxColumns ||
      outer * updates != getNumElements(op.getPositions()))
    return 1;
  int64_t parts = std::min({updates / kMinUpdates,
                            updates / getTableSections(op).extent, kMaxParts});
  while (parts > 1 && updates % parts != 0)
    --parts;
  return parts;
}

static Value scatterInParts(TensorBuilder &b, ScatterOp op, int64_t parts,
                            Target target) {
  auto [outer, updates, inner] = getUpdateSections(op);
  int64_t rows = getTableSections(op).extent;
  Value tables = scatterAfresh(
      b, op.getKind(),
      b.reshape(op.getUpdates(), {outer, parts, updates / parts, inner}),
      b.reshape(op.getPositions(), {outer, parts, updates / parts}),
      RankedTensorType::get({outer, parts, rows, inner}, b.getF32Type()),
      /*dim=*/2, /*batch=*/2);
  Value table = b.reduce(op.getKind(), "abcd->acd", tables);
  if (Value steps =
          legalizeReduction(b, table.getDefiningOp<ReduceOp>(), target))
    table = steps;
  table = b.reshape(table, getTensorType(op->getResult(0)).getShape());
  if (!op.getInto())
    return table;
  return b.map({op.getInto(), table}, [&](ScalarBuilder &s) {
    return op.getKind() == Reduction::Sum ? s[0] + s[1] : s[0].max(s[1]);
  });
}

Value codegen::legalizeScatter(TensorBuilder &b, ScatterOp op, Target target) {
  if (int64_t parts = countParts(op); target == Target::Cuda && parts > 1)
    return scatterInParts(b, op, parts, target);
  if (op.getInto())
    return nullptr;
  return scatterAfresh(b, op.getKind(), op.getUpdates(), op.getPositions(),
                       getTensorType(op->getResult(0)), op.getDim(),
                       op.getBatch());
}
