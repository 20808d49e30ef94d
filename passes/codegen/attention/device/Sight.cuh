//===- Sight.cuh - Which queries see which keys -----------------*- C++ -*-===//
//
// Position and documents narrow the work three times over: to the rows that a
// block streams, to the stages that a team takes up, and score by score, in the
// few stages that a warp sees only in part. All of it reads the same whether
// keys or queries are held.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_SIGHT_CUH
#define OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_SIGHT_CUH

#include "passes/codegen/attention/device/Work.cuh"

namespace oslo::attention {

/// The slot of a stage's words.
inline constexpr uint32_t kDocuments = 3;

//===----------------------------------------------------------------------===//
// By position
//===----------------------------------------------------------------------===//

// In a ring, the band of sight is moved by an amount that is known only at run
// time, and may miss the block altogether.

DEVICE bool endsAhead() { return spec.causal || spec.window; }
DEVICE int32_t reachAhead(program::RingBlock ring) {
  return ring.ahead(spec.causal ? 0 : spec.window - 1);
}

DEVICE uint32_t startInRing(program::RingBlock ring, uint32_t row) {
  if (spec.holdsKeys() && endsAhead())
    return greater(int32_t(row) - reachAhead(ring), 0) * spec.rowsPerQuery();
  if (!spec.holdsKeys() && spec.window)
    return greater(int32_t(row / spec.group) - ring.behind(spec.window - 1), 0);
  return 0;
}

DEVICE uint32_t endInRing(program::RingBlock ring, uint32_t rowEnd) {
  auto onward = [](int32_t tokenEnd, int32_t reach, int32_t tokens) {
    return uint32_t(lesser(greater(tokenEnd + reach, 0), tokens));
  };
  if (spec.holdsKeys() && spec.window)
    return onward(rowEnd, ring.behind(spec.window - 1), spec.queries) *
           spec.rowsPerQuery();
  if (!spec.holdsKeys() && endsAhead())
    return onward(ceilDiv(rowEnd, spec.group), reachAhead(ring), spec.keys);
  return spec.holdsKeys() ? spec.queryRows() : spec.keys;
}

/// The first streamed row in sight of the held `row`.
DEVICE uint32_t startOfSight(const Work &work, uint32_t row) {
  if (spec.inRing())
    return startInRing(work.ring, row);
  auto back = [](uint32_t token) {
    return spec.window && token >= spec.window ? token + 1 - spec.window : 0;
  };
  if (spec.holdsKeys())
    return (spec.causal ? row : back(row)) * spec.rowsPerQuery();
  return back(row / spec.group);
}

/// Past the last streamed row in sight of the held rows below `rowEnd`.
DEVICE uint32_t endOfSight(const Work &work, uint32_t rowEnd) {
  if (spec.inRing())
    return endInRing(work.ring, rowEnd);
  auto onward = [](uint32_t tokenEnd, uint32_t tokens) {
    return spec.window ? lesser(tokenEnd + spec.window - 1, tokens) : tokens;
  };
  if (spec.holdsKeys())
    return onward(rowEnd, spec.queries) * spec.rowsPerQuery();
  uint32_t queries = ceilDiv(rowEnd, spec.group);
  return spec.causal ? lesser(queries, spec.keys) : onward(queries, spec.keys);
}

/// Whether these two depend on the row.
DEVICE bool startMoves() {
  return spec.window || (spec.causal && spec.holdsKeys());
}
DEVICE bool endMoves() {
  return spec.window || (spec.causal && !spec.holdsKeys());
}

//===----------------------------------------------------------------------===//
// By document
//===----------------------------------------------------------------------===//

/// The least and the greatest of some numbers.
struct Bounds {
  int32_t low = INT32_MAX, high = INT32_MIN;

  DEVICE void add(Bounds other) {
    low = lesser(low, other.low);
    high = greater(high, other.high);
  }
  DEVICE bool contain(int32_t x) const { return low <= x && x <= high; }

  DEVICE Bounds overWarp() const {
    Bounds all = *this;
    for (uint32_t bit = 1; bit < kWarpSize; bit *= 2)
      all.add({readOtherLane(all.low, bit), readOtherLane(all.high, bit)});
    return all;
  }

  /// Of bounds that each warp agrees on. It borrows the memory of the stages.
  DEVICE Bounds overBlock() const {
    auto *ofWarps = reinterpret_cast<Bounds *>(sharedMemory + spec.heldBytes());
    if (lane() == 0)
      ofWarps[threadIndex() / kWarpSize] = *this;
    __syncthreads();
    Bounds all;
    repeat(spec.tiling.warps, [&](uint32_t warp) { all.add(ofWarps[warp]); });
    __syncthreads();
    return all;
  }
};

//===----------------------------------------------------------------------===//
// Both
//===----------------------------------------------------------------------===//

class Sight {
public:
  DEVICE Sight(const Work &work, const int32_t *documents)
      : work(work), documents(documents) {
    if (!spec.packed)
      return;
    uint32_t row = work.warpFirst + lane() % spec.warpRows();
    if (work.held.contains(row, spec.blockRows()))
      ofWarp.low = ofWarp.high = documents[heldTokens().index(row)];
    ofWarp = ofWarp.overWarp();
  }

  /// What the block must stream of `limits`. The whole block must ask, before
  /// it starts to.
  DEVICE Span narrow(Span limits = {0, UINT32_MAX}) const {
    Span span{greater(limits.begin, startOfSight(work, work.blockFirst)),
              lesser(limits.end,
                     endOfSight(work, work.blockFirst + spec.blockRows()))};
    return spec.packed ? narrowToDocuments(span) : span;
  }

  DEVICE void startLoads(Stage stage) const {
    if (spec.packed)
      stage.startWords(kDocuments, documents, streamedTokens());
  }

  /// False only if the warp's team sees nothing of the stage.
  DEVICE bool reaches(Stage stage) const {
    uint32_t teamEnd = work.teamFirst + spec.teamWarps() * spec.warpRows();
    if (startMoves() &&
        stage.first + spec.tiling.columns <= startOfSight(work, work.teamFirst))
      return false;
    if (endMoves() && stage.first >= endOfSight(work, teamEnd))
      return false;
    return !spec.packed || spec.teamWarps() > 1 ||
           stage.anyWord<int32_t>(
               kDocuments, [&](int32_t id) { return ofWarp.contain(id); });
  }

  /// What is out of sight scores minus infinity.
  DEVICE void hide(Matrix &scores, Stage stage) const {
    // Relative to the lane's first column, so that the other side is constant.
    auto columnFor = [&](uint32_t row) -> int {
      return row - stage.first - columnOf(0);
    };
    if (startMoves() &&
        stage.first < startOfSight(work, work.warpFirst + spec.warpRows() - 1))
      hideWhere(scores, [&](uint32_t i, uint32_t j) {
        return int(columnOf(j, /*owner=*/0)) <
               columnFor(startOfSight(work, work.row(i)));
      });
    // Query rows past the end need no hiding, as they and their gradients are
    // zero.
    bool isRagged = !spec.holdsKeys() && spec.keys % spec.tiling.columns != 0;
    if ((endMoves() || isRagged) && stage.first + spec.tiling.columns >
                                        endOfSight(work, work.warpFirst + 1))
      hideWhere(scores, [&](uint32_t i, uint32_t j) {
        return int(columnOf(j, /*owner=*/0)) >=
               columnFor(endOfSight(work, work.row(i) + 1));
      });
    if (spec.packed)
      hideOtherDocuments(scores, stage);
  }

private:
  DEVICE Tokens heldTokens() const {
    return spec.holdsKeys() ? work.keyTokens : work.queryTokens;
  }
  DEVICE Tokens streamedTokens() const {
    return spec.holdsKeys() ? work.queryTokens : work.keyTokens;
  }

  /// To the tokens whose documents lie within the bounds of the block's.
  DEVICE Span narrowToDocuments(Span span) const {
    Bounds ofBlock = ofWarp.overBlock(), found;
    Tokens tokens = streamedTokens();
#pragma clang loop unroll_count(8)
    for (int32_t token = span.begin / tokens.group + threadIndex();
         token < int32_t(span.end / tokens.group); token += spec.threads())
      if (ofBlock.contain(documents[tokens.base + token]))
        found.add({token, token});
    found = found.overWarp().overBlock();
    if (found.low > found.high)
      return {0, 0};
    return {found.low * tokens.group, (found.high + 1) * tokens.group};
  }

  DEVICE void hideOtherDocuments(Matrix &scores, Stage stage) const {
    if (!stage.anyWord<int32_t>(kDocuments, [&](int32_t id) {
          return id != ofWarp.low || id != ofWarp.high;
        }))
      return;
    int32_t own[kMaxLaneRows];
    repeat(laneRows(), [&](uint32_t i) {
      own[i] = work.hasRow(i) ? documents[heldTokens().index(work.row(i))] : 0;
    });
    hideWhere(scores, [&](uint32_t i, uint32_t j) {
      return stage.word<int32_t>(kDocuments, j) != own[i];
    });
  }

  const Work &work;
  const int32_t *documents;
  /// The documents of the warp's rows.
  Bounds ofWarp;
};

} // namespace oslo::attention

#endif // OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_SIGHT_CUH
