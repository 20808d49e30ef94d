//===- Cuts.cpp - Where to cut a graph into segments ----------------------===//

#include "passes/segment/Cuts.h"

#include "dialects/oslo/OsloOps.h"

using namespace mlir;
using namespace oslo;

namespace {
/// What crosses a cut before the op at `position`.
struct Crossing {
  size_t position = 0;
  int64_t tensors = 0;
  int64_t bytes = 0;
  /// Whether the next anchor needs the one before, and is not beside it.
  bool isLink = false;
};
} // namespace

/// The most anchors that a layer has, and half a layer.
constexpr size_t kLayerAnchors = 7, kHalfLayerAnchors = 4;

/// A tensor that outlives a layer, such as an encoder's output, says nothing of
/// where the layers that it passes begin. It counts only up to the next anchor.
/// One that follows from no anchor, such as a bias by position, has only bytes.
static SmallVector<Crossing> measureCrossings(ArrayRef<Operation *> ops,
                                              ArrayRef<size_t> anchors) {
  DenseMap<Operation *, size_t> positions;
  for (auto [position, op] : llvm::enumerate(ops))
    positions[op] = position;

  SmallVector<Crossing> crossings(ops.size() + 1);
  DenseSet<Operation *> anchored;
  for (auto [position, op] : llvm::enumerate(ops)) {
    bool counts =
        anchored.contains(op) || llvm::binary_search(anchors, position);
    if (counts)
      anchored.insert_range(op->getUsers());
    for (Value result : op->getResults()) {
      size_t last = position;
      for (Operation *user : result.getUsers())
        last = std::max(last, positions.lookup(user));
      const size_t *next = llvm::upper_bound(anchors, position);
      if (llvm::lower_bound(anchors, last) - next > int64_t(kLayerAnchors))
        last = *next;
      crossings[position + 1].tensors += counts;
      crossings[last + 1].tensors -= counts;
      crossings[position + 1].bytes += getByteSize(result.getType());
      crossings[last + 1].bytes -= getByteSize(result.getType());
    }
  }
  for (size_t position = 1; position < crossings.size(); ++position) {
    crossings[position].position = position;
    crossings[position].tensors += crossings[position - 1].tensors;
    crossings[position].bytes += crossings[position - 1].bytes;
  }
  return crossings;
}

/// Whether the last of `ops` depends on the first.
static bool areLinked(ArrayRef<Operation *> ops) {
  DenseSet<Operation *> reached{ops.front()};
  for (Operation *op : ops)
    if (reached.contains(op))
      reached.insert_range(op->getUsers());
  return reached.contains(ops.back());
}

/// Cuts where the fewest tensors cross. A piece in between that is a chain
/// under a skip edge, and narrows more than once, is cut in the same way. So is
/// one too long to be a layer, where skip edges overlap, down to the size of
/// half a layer.
static void selectCuts(ArrayRef<Crossing> gaps, int64_t least,
                       SmallVectorImpl<size_t> &cuts, bool isTangled = false) {
  int64_t fewest = INT64_MAX;
  for (const Crossing &gap : gaps)
    fewest = std::min(fewest, gap.tensors);
  auto isWide = [&](const Crossing &gap) { return gap.tensors > fewest; };
  bool narrows = std::ssize(gaps) - llvm::count_if(gaps, isWide) >= least;
  // A shortcut may follow a chain, but attention starts with its branches.
  bool isChain = llvm::all_of(gaps, [&](const Crossing &gap) {
    return gaps.front().isLink || isWide(gap) || gap.isLink;
  });
  // Products side by side are what make a layer long.
  isTangled |= llvm::all_of(gaps, std::mem_fn(&Crossing::isLink)) && !narrows;
  if (!(narrows && (isChain || least == 1)) &&
      gaps.size() + 1 <= (isTangled ? kHalfLayerAnchors : kLayerAnchors))
    return;
  isTangled |= !narrows;
  while (!gaps.empty()) {
    ArrayRef<Crossing> inside = gaps.take_while(isWide);
    selectCuts(inside, /*least=*/2, cuts, isTangled);
    gaps = gaps.drop_front(inside.size());
    if (!gaps.empty())
      cuts.push_back(gaps.consume_front().position);
  }
}

SmallVector<size_t> oslo::findCuts(ArrayRef<Operation *> ops,
                                   function_ref<bool(Operation *)> isAnchor) {
  auto anchors = llvm::filter_to_vector(
      llvm::seq(ops.size()), [&](size_t at) { return isAnchor(ops[at]); });
  SmallVector<Crossing> crossings = measureCrossings(ops, anchors);
  // Of equal cuts, the last leaves a bias and an activation with their product.
  // A norm belongs with the product that it feeds, and so does one that is made
  // of means: that segment can then keep one tensor, and repeat no product.
  auto rank = [&](const Crossing &crossing, size_t firstMean) {
    return std::tuple(crossing.tensors, crossing.bytes,
                      isa<NormOp>(ops[crossing.position - 1]) ||
                          crossing.position > firstMean,
                      ops.size() - crossing.position);
  };

  SmallVector<Crossing> gaps;
  for (size_t at = 1; at < anchors.size(); ++at) {
    size_t previous = anchors[at - 1], length = anchors[at] - previous;
    size_t firstMean =
        llvm::find_if(ops.slice(previous, length), llvm::IsaPred<MeanOp>) -
        ops.begin();
    gaps.push_back(
        *llvm::min_element(ArrayRef(crossings).slice(previous + 1, length),
                           [&](const Crossing &a, const Crossing &b) {
                             return rank(a, firstMean) < rank(b, firstMean);
                           }));
    gaps.back().isLink = areLinked(ops.slice(previous, length + 1));
  }
  SmallVector<size_t> cuts;
  selectCuts(gaps, /*least=*/1, cuts);
  return cuts;
}
