//===- Collectives.cpp - Shardings through collectives --------------------===//

#include "passes/check/Claims.h"
#include "passes/check/Tiles.h"
#include "passes/check/Visits.h"
#include "passes/check/Work.h"

using namespace mlir;
using namespace oslo;

static FailureOr<Contents> combineStages(exec::CollectiveOp op,
                                         const Ranks &ranks,
                                         ArrayRef<int64_t> stages,
                                         ArrayRef<Contents> sources) {
  bool sums = op.getKind() != Collective::AllGather &&
              op.getReduction() == Reduction::Sum;
  FailureOr<Contents> total = ranks.getZeros();
  for (auto [index, stage, source] : llvm::enumerate(stages, sources)) {
    if (source.isZero)
      continue;
    for (auto [other, term] : llvm::zip(stages.take_front(index), sources))
      if (sums && !term.isZero && term.stages[stage] && source.stages[other])
        return LogicalResult(emitErrorIn(op)
                             << "sums over pp what stages " << other << " and "
                             << stage << " have in common, so it counts twice");
    total = ranks.combine(op, *total, source);
    if (failed(total))
      return failure();
  }
  return total;
}

static LogicalResult checkSource(exec::CollectiveOp op, Axis axis,
                                 const Readings &source) {
  Readings wanted;
  bool isWanted = false;
  if (op.getKind() == Collective::AllToAll) {
    wanted.split = Readings::kAnywhere;
    // Its first dimension has a row for each rank, and no split of theirs.
    isWanted = source.split && (source.same || source.split != 1);
  } else if (op.getKind() == Collective::AllGather) {
    wanted.split = op.getBlocks();
    isWanted =
        llvm::is_contained({wanted.split, Readings::kAnywhere}, source.split);
  } else if (op.getReduction() == Reduction::Sum) {
    wanted.partialSum = true;
    isWanted = source.partialSum;
  } else {
    wanted.partialMax = true;
    isWanted = source.partialMax;
  }
  if (isWanted)
    return success();
  InFlightDiagnostic error = emitErrorIn(op);
  error << "takes what is " << source.describe() << " over "
        << stringifyAxis(axis);
  if (wanted.split == Readings::kAnywhere && source.split == 1)
    error << " in the rows that it deals out";
  else if (wanted.hasKnownSplit() && source.split)
    error << " in " << source.split << " blocks, wanted " << wanted.split;
  else
    error << ", wanted it " << (wanted.split ? "" : "to be ")
          << wanted.describe();
  noteOrigin(error, source);
  return error;
}

/// A split behind the dimension that `op` cuts or joins has more or fewer
/// elements before it afterwards. If the shard `isThin`, a split at its place
/// may have been behind it, or may be thin now.
static void moveSplit(exec::CollectiveOp op, int64_t members, bool isThin,
                      Readings &readings) {
  if (isThin && op.getKind() == Collective::AllGather &&
      readings.split == op.getBlocks())
    readings.split = Readings::kAnywhere;
  if (isThin && op.getKind() == Collective::ReduceScatter &&
      llvm::is_contained({op.getBlocks(), Readings::kAnywhere}, readings.split))
    readings.allow(Readings::getThin());
  if (readings.split <= op.getBlocks())
    return;
  if (op.getKind() == Collective::AllGather)
    readings.split *= members;
  if (op.getKind() == Collective::ReduceScatter)
    readings.split = std::max(readings.split / members, op.getBlocks());
}

/// The rows stand for the major part of the dimension that is cut, and then for
/// that of the one that is joined. So the axes that are major on those change
/// places too.
static void exchangeSplits(exec::CollectiveOp op, const Ranks &ranks,
                           Contents &contents) {
  AxisSet axes = op.getAxes().getValue();
  Readings cut = op->hasAttr(kThinResultAttr)
                     ? Readings::getThin()
                     : Readings{.split = op.getBlocks()};
  int64_t joined = Readings::kAnywhere;
  for (Axis axis : ranks.getAxes(axes))
    joined = std::max(joined, contents[axis].split);
  auto follow = [&](Readings &readings, bool isMajor) {
    if (isMajor && cut.thin && readings.split == Readings::kAnywhere)
      readings.allow(cut);
    if (!readings.hasKnownSplit())
      return;
    if (readings.split == 1) {
      readings.split = Readings::kNotSplit;
      readings.allow(cut);
    } else if (isMajor && joined == Readings::kAnywhere) {
      readings.split = Readings::kAnywhere;
    } else if (isMajor && readings.split == joined) {
      readings.split = 1;
    }
  };
  for (Axis axis : ranks.getAxes(~axes))
    follow(contents[axis], axisBit(axis) < axes);
  for (auto &[deal, readings] : contents.visitors)
    follow(readings, ranks.deals.getHome(deal) < axes);
}

/// What `op` leaves along one of its own axes.
static Readings getResult(exec::CollectiveOp op, const Ranks &ranks,
                          Axis axis) {
  if (op->hasAttr(kThinResultAttr))
    return Readings::getThin();
  if (op.getKind() == Collective::ReduceScatter ||
      op.getKind() == Collective::AllToAll)
    return ranks.getSplit(axis, op.getBlocks());
  return {.same = true};
}

FailureOr<Contents> oslo::inferCollective(exec::CollectiveOp op,
                                          const Ranks &ranks,
                                          ArrayRef<int64_t> stages,
                                          ArrayRef<Contents> sources) {
  if (op.getKind() == Collective::Permute)
    return op->hasAttr(kHaloAttr) ? inferHalo(op, ranks, sources.front())
                                  : inferPermute(op, ranks, sources.front());
  FailureOr<Contents> result = combineStages(op, ranks, stages, sources);
  if (failed(result) || result->isZero)
    return result;
  bool scatters = op.getKind() == Collective::ReduceScatter;
  if (stages.size() > 1) {
    result->stages.reset();
    for (int64_t stage : stages)
      result->stages[stage] = !scatters;
  }
  AxisSet axes = op.getAxes().getValue() & ~axisBit(Axis::Pipeline);
  int64_t members = ranks.mesh.getSize(axes) * std::ssize(stages);
  if (failed(checkSettled(op, ranks, *result, "takes", axes)))
    return failure();
  if (op.getKind() == Collective::AllToAll)
    exchangeSplits(op, ranks, *result);
  if (op->hasAttr(kTripAttr))
    result->awayAxes ^= ranks.mesh.getActive(axes);
  else if (op.getKind() != Collective::AllToAll)
    result->awayAxes &= ~axes;
  bool isThin = llvm::any_of(ranks.getAxes(axes), [&](Axis axis) {
    return (scatters ? getResult(op, ranks, axis) : (*result)[axis]).thin;
  });
  for (Visitor &visitor : result->visitors)
    moveSplit(op, members, isThin, visitor.readings);
  for (Axis axis : ranks.getAxes()) {
    Readings &readings = (*result)[axis];
    if (!(axes & axisBit(axis))) {
      moveSplit(op, members, isThin, readings);
      continue;
    }
    if (failed(checkSource(op, axis, readings)))
      return failure();
    readings = getResult(op, ranks, axis);
    readings.origin = op;
  }
  return result;
}
