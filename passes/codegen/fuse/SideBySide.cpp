//===- SideBySide.cpp - Independent kernels in one launch -----------------===//
//
// Greedy: a kernel joins the nearest earlier one that suits it, if either can
// move to the other at little cost in memory.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/fuse/SideBySide.h"

#include "passes/codegen/fuse/Outline.h"
#include "passes/codegen/fuse/Roots.h"
#include "passes/codegen/kernel/Space.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

constexpr size_t kMaxParts = 8;
/// Keeps the search linear.
constexpr size_t kMaxBundlesBack = 16;
/// A GPU moves this much in the time of a few launches.
constexpr double kSmallKernelBytes = 32 << 20;
/// A move may keep this part of the largest tensor alive for longer.
constexpr int64_t kSpareFraction = 8;

namespace {
/// Adjacent kernels, none of which reads another.
using Bundle = SmallVector<FusionOp>;
} // namespace

static bool isSmall(FusionOp op) {
  return op.getCost().bytes <= kSmallKernelBytes;
}

static bool reduces(FusionOp op) { return !op.getOps<ReduceOp>().empty(); }

/// The length of its rows if a block of threads reduces each, or else 0.
static int64_t getBlockColumns(FusionOp op) {
  for (ReduceOp reduction : op.getOps<ReduceOp>())
    if (int64_t columns = getReducedSections(reduction)->extent;
        isRowReduction(reduction) && columns > kMaxWarpColumns)
      return columns;
  return 0;
}

/// All parts get one size of block, and the registers of the hungriest, which
/// must not slow a large one.
static bool suit(FusionOp a, FusionOp b) {
  if (!a.getOps<ScatterOp>().empty() || !b.getOps<ScatterOp>().empty())
    return false;
  int64_t left = getBlockColumns(a), right = getBlockColumns(b);
  if (left && right && left != right)
    return false;
  auto isTable = [](FusionOp op) {
    return op.getInputs().empty() && isSmall(op);
  };
  return (isSmall(a) && isSmall(b)) || isTable(a) || isTable(b) ||
         (!reduces(a) && !reduces(b));
}

static bool suit(const Bundle &early, FusionOp late) {
  return early.size() < kMaxParts &&
         llvm::all_of(early, [&](FusionOp op) { return suit(op, late); });
}

/// How many more bytes may be alive after `op` than before it.
static int64_t getGrowth(FusionOp op) {
  int64_t bytes = 0;
  for (Type type : op.getResultTypes())
    bytes += getByteSize(type);
  for (Value input : op.getInputs())
    if (!isa<BlockArgument>(skipReshapes(input)))
      bytes -= getByteSize(input.getType());
  return bytes;
}

static bool isReadOnlyAfter(Operation *op, Operation *place) {
  return llvm::all_of(op->getUsers(), [&](Operation *user) {
    return isa<ReshapeOp>(user) ? isReadOnlyAfter(user, place)
                                : place->isBeforeInBlock(user);
  });
}

static bool trySinking(const Bundle &early, FusionOp late, int64_t spare) {
  for (FusionOp op : early) {
    if (!isReadOnlyAfter(op, late))
      return false;
    spare += getGrowth(op);
  }
  if (spare < 0)
    return false;
  for (FusionOp op : early)
    op->moveBefore(late);
  return true;
}

static bool losesOverlap(const Bundle &early, FusionOp late) {
  auto arrives = [](Value input) {
    return bool(skipReshapes(input).getDefiningOp<CollectiveOp>());
  };
  return llvm::any_of(late.getInputs(), arrives) &&
         std::any_of(early.back()->getIterator(), late->getIterator(),
                     [](Operation &op) { return hidesCollectives(&op); });
}

static bool tryHoisting(const Bundle &early, FusionOp late, int64_t spare) {
  auto isReady = [&](Value input) {
    Operation *source = input.getDefiningOp();
    return !source || source->isBeforeInBlock(early.front());
  };
  if (getGrowth(late) > spare || !llvm::all_of(late.getInputs(), isReady) ||
      losesOverlap(early, late))
    return false;
  late->moveAfter(early.back());
  return true;
}

static int64_t getLargestResult(Block &body) {
  int64_t largest = 0;
  for (Operation &op : body)
    for (Type type : op.getResultTypes())
      largest = std::max(largest, getByteSize(type));
  return largest;
}

static void replaceBundle(const Bundle &bundle) {
  SmallVector<Operation *> ops;
  SmallVector<Value> results;
  for (FusionOp op : bundle) {
    ops.push_back(op);
    llvm::append_range(results, op.getResults());
  }
  pullViews(replaceByFusion(ops, results));
}

void codegen::runSideBySide(ArrayRef<FusionOp> kernels) {
  if (kernels.empty())
    return;
  int64_t spare =
      getLargestResult(*kernels.front()->getBlock()) / kSpareFraction;
  SmallVector<Bundle> bundles;
  for (FusionOp late : kernels) {
    auto nearest =
        llvm::reverse(MutableArrayRef(bundles).take_back(kMaxBundlesBack));
    auto joined = llvm::find_if(nearest, [&](const Bundle &early) {
      return suit(early, late) && (trySinking(early, late, spare) ||
                                   tryHoisting(early, late, spare));
    });
    Bundle &bundle = joined == nearest.end() ? bundles.emplace_back() : *joined;
    bundle.push_back(late);
    for (FusionOp op : bundle)
      pullViews(op);
  }
  for (const Bundle &bundle : bundles)
    if (bundle.size() > 1)
      replaceBundle(bundle);
}
