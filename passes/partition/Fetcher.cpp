//===- Fetcher.cpp - Brings each rank the positions it needs --------------===//
//
// All ranks run one program. Where they all take the same parts of their tiles
// and messages, those are slices. Where they differ, as when tiles are uneven,
// each looks its positions up in a table.
//
//===----------------------------------------------------------------------===//

#include "passes/partition/Fetcher.h"

#include "passes/check/Claims.h"

#include <map>

using namespace mlir;
using namespace oslo;

Positions oslo::countFrom(int64_t first, int64_t count) {
  auto range = llvm::seq(int32_t(first), int32_t(first + count));
  return {range.begin(), range.end()};
}

static int64_t getExtent(Value tensor, int64_t dim) {
  return getTensorType(tensor).getDimSize(dim);
}

static void sortUniquely(Positions &positions) {
  llvm::sort(positions);
  positions.erase(llvm::unique(positions), positions.end());
}

static int32_t findSorted(const Positions &positions, int64_t position) {
  return int32_t(llvm::lower_bound(positions, position) - positions.begin());
}

/// One table, in which all rows are as long as the longest.
static Positions joinRows(ArrayRef<Positions> rows) {
  size_t width = 1;
  for (const Positions &row : rows)
    width = std::max(width, row.size());
  Positions table;
  for (const Positions &row : rows) {
    llvm::append_range(table, row);
    table.resize(table.size() + width - row.size(), kAny);
  }
  return table;
}

//===----------------------------------------------------------------------===//
// Within a rank
//===----------------------------------------------------------------------===//

Value Fetcher::getOwnRow(ArrayRef<int32_t> table, AxisSet axes) {
  Value all = b.constant(b.getI32TensorAttr(table));
  if (!axes)
    return all;
  return b.gather(all, resharder.getShardPositions(std::ssize(table), axes));
}

/// By a select, as what it replaces may be NaN.
Value Fetcher::mask(Value local, Value row, const Fetch &request) {
  std::string text = Indices::ofRank(getTensorType(local).getRank());
  StringRef all = text;
  return b.map(
      Indices::join({all, all.substr(request.dim, 1)}, all), {local, row},
      [&](ScalarBuilder &s) {
        return (s.i32(0) <= s[1]).select(s[0], s[0].like(request.fill));
      });
}

Value Fetcher::overlay(Value other, Value fetched, const Fetch &request) {
  std::string text = Indices::ofRank(getTensorType(fetched).getRank());
  StringRef all = text;
  return b.map(Indices::join({all, all, all.substr(request.dim, 1)}, all),
               {other, fetched, getOwnRow(request.positions, request.to)},
               [](ScalarBuilder &s) {
                 return s[2].equals(s.i32(kAny)).select(s[0], s[1]);
               });
}

static Value join(TensorBuilder &b, ArrayRef<Value> parts, int64_t dim) {
  return parts.size() == 1 ? parts.front() : b.concat(parts, dim);
}

Value Fetcher::lookUp(ArrayRef<Value> pieces, const Fetch &request) {
  Value row = getOwnRow(request.positions, request.to);
  Value found = b.gather(join(b, pieces, request.dim), row, request.dim);
  if (request.fill == 0 || !llvm::is_contained(request.positions, kFill))
    return found;
  return mask(found, row, request);
}

namespace {
/// Columns of a table, which all ranks take from the same part of one piece.
struct Run {
  int64_t column, length;
  Value piece;
  int64_t start;
  /// Whether some rank has the fill there.
  bool isMasked;
};
} // namespace

/// Empty unless the ranks agree, and a few runs cover all but the ends.
static SmallVector<Run> findRuns(ArrayRef<Value> pieces, const Fetch &request,
                                 int64_t width) {
  constexpr size_t kMaxRuns = 8;
  SmallVector<Run> runs;
  for (int64_t column = 0; column < width; ++column) {
    int64_t start = kAny;
    bool isMasked = false;
    for (size_t at = column; at < request.positions.size(); at += width) {
      int64_t position = request.positions[at];
      if (position >= 0 && start >= 0 && position != start)
        return {};
      start = std::max(start, position);
      isMasked |= position == kFill;
    }
    if (start < 0) {
      if (isMasked && request.fill != 0)
        return {};
      continue;
    }
    const Value *piece = pieces.begin();
    while (start >= getExtent(*piece, request.dim))
      start -= getExtent(*piece++, request.dim);

    Run *last = runs.empty() ? nullptr : &runs.back();
    if (last && last->column + last->length != column)
      return {};
    if (last && last->piece == *piece && last->isMasked == isMasked &&
        last->start + last->length == start)
      ++last->length;
    else if (runs.size() == kMaxRuns)
      return {};
    else
      runs.push_back({column, /*length=*/1, *piece, start, isMasked});
  }
  return runs;
}

Value Fetcher::arrange(ArrayRef<Value> pieces, const Fetch &request) {
  ArrayRef<int32_t> table = request.positions;
  int64_t width = std::ssize(table) / mesh.getSize(request.to);
  SmallVector<Run> runs = findRuns(pieces, request, width);
  if (runs.empty())
    return lookUp(pieces, request);

  SmallVector<Value> parts;
  for (const Run &run : runs) {
    parts.push_back(b.slice(run.piece, request.dim, run.start, run.length));
    if (!run.isMasked)
      continue;
    Positions columns;
    for (size_t at = run.column; at < table.size(); at += width)
      llvm::append_range(columns, table.slice(at, run.length));
    parts.back() = mask(parts.back(), getOwnRow(columns, request.to), request);
  }
  return b.pad(join(b, parts, request.dim), request.dim, runs.front().column,
               width);
}

//===----------------------------------------------------------------------===//
// Between ranks
//===----------------------------------------------------------------------===//

namespace {
/// One permute: each rank sends one message, and receives one.
struct Round {
  static constexpr int64_t kNobody = -1;

  explicit Round(int64_t ranks) : sources(ranks, kNobody), sent(ranks) {}

  /// Pairs up the ranks that have nothing to receive or to send.
  void complete() {
    SmallVector<int64_t> idle;
    for (auto [rank, positions] : llvm::enumerate(sent)) {
      if (positions.empty() && sources[rank] == kNobody)
        sources[rank] = int64_t(rank);
      else if (positions.empty())
        idle.push_back(int64_t(rank));
    }
    for (int64_t &source : llvm::reverse(sources))
      if (source == kNobody)
        source = idle.pop_back_val();
  }

  SmallVector<int64_t> sources;
  /// Of each rank's tile, sorted.
  SmallVector<Positions, 0> sent;
};
} // namespace

/// Messages go by their distance around the ring, so a halo takes rotations.
static SmallVector<Round, 2> planRounds(ArrayRef<int32_t> table, int64_t ranks,
                                        int64_t tile) {
  std::map<std::pair<int64_t, int64_t>, Positions> messages;
  int64_t width = std::ssize(table) / ranks;
  for (auto [at, position] : llvm::enumerate(table))
    if (int64_t rank = int64_t(at) / width, owner = position / tile;
        position >= 0 && owner != rank)
      messages[{(owner - rank + ranks) % ranks, rank}].push_back(
          int32_t(position % tile));

  SmallVector<Round, 2> rounds;
  for (auto &[key, positions] : messages) {
    int64_t rank = key.second, owner = (rank + key.first) % ranks;
    Round *round = llvm::find_if(rounds, [&](const Round &each) {
      return each.sources[rank] == Round::kNobody && each.sent[owner].empty();
    });
    if (round == rounds.end())
      round = &rounds.emplace_back(ranks);
    sortUniquely(positions);
    round->sources[rank] = owner;
    round->sent[owner] = std::move(positions);
  }
  return rounds;
}

/// Whether each rank takes from one tile after the next. Only then may the
/// pieces be joined as they are, since a join stands for a wider tile.
static bool goesRoundTheRing(ArrayRef<int32_t> table, int64_t ranks,
                             int64_t tile) {
  size_t width = table.size() / ranks;
  for (size_t at = 1; at < table.size(); ++at)
    if (at % width != 0 && table[at - 1] >= 0 && table[at] >= 0 &&
        llvm::mod(table[at] / tile - table[at - 1] / tile, ranks) > 1)
      return false;
  return true;
}

Value Fetcher::exchange(Value local, Fetch request) {
  AxisSet axes = request.to;
  int64_t ranks = mesh.getSize(axes), tile = getExtent(local, request.dim);
  int64_t width = std::ssize(request.positions) / ranks;
  SmallVector<Round, 2> rounds = planRounds(request.positions, ranks, tile);

  SmallVector<Value> pieces{local};
  for (Round round : rounds) {
    round.complete();
    Value message =
        arrange(local, {request.dim, axes, axes, joinRows(round.sent)});
    pieces.push_back(resharder.permute(message, axes, round.sources));
    pieces.back().getDefiningOp()->setAttr(kHaloAttr, b.getUnitAttr());
  }

  auto locate = [&](int64_t rank, int64_t owner, int64_t offset) {
    int64_t start = tile;
    for (auto [round, piece] : llvm::zip(rounds, llvm::drop_begin(pieces))) {
      if (round.sources[rank] == owner)
        return start + findSorted(round.sent[owner], offset);
      start += getExtent(piece, request.dim);
    }
    return offset;
  };
  bool canJoin = goesRoundTheRing(request.positions, ranks, tile);
  for (auto [at, position] : llvm::enumerate(request.positions))
    if (position >= 0)
      position = int32_t(
          locate(int64_t(at) / width, position / tile, position % tile));
  return canJoin ? arrange(pieces, request) : lookUp(pieces, request);
}

/// Each rank gives all others what is wanted of its tile.
Value Fetcher::share(Value local, Fetch request) {
  AxisSet axes = request.from;
  int64_t ranks = mesh.getSize(axes), tile = getExtent(local, request.dim);
  SmallVector<Positions, 0> sent(ranks);
  for (int32_t position : request.positions)
    if (position >= 0)
      sent[position / tile].push_back(int32_t(position % tile));
  llvm::for_each(sent, sortUniquely);

  Value message = arrange(local, {request.dim, axes, axes, joinRows(sent)});
  int64_t width = getExtent(message, request.dim);
  for (int32_t &position : request.positions)
    if (int64_t owner = position / tile; position >= 0)
      position =
          int32_t(owner * width) + findSorted(sent[owner], position % tile);
  return arrange(resharder.buildCollective(Collective::AllGather, message, axes,
                                           request.dim),
                 request);
}

Value Fetcher::fetch(Value local, const Fetch &request) {
  Value &result = builder.getExchanged(
      local, b.getArrayAttr({b.getDenseI64ArrayAttr(
                                 {request.dim, request.from, request.to}),
                             b.getDenseI32ArrayAttr(request.positions),
                             b.getF64FloatAttr(request.fill)}));
  if (!result && request.from)
    result = request.to ? exchange(local, request) : share(local, request);
  else if (!result)
    result = request.to ? lookUp(local, request) : arrange(local, request);
  return result;
}
