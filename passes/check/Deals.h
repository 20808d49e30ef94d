//===- Deals.h - Which block each rank holds --------------------*- C++ -*-===//
//
// Mesh axes deal the blocks of a dimension out to the ranks: each gets that of
// its coordinates. A permute makes another deal of it. Equal deals have one
// number, so a block that has gone round its ring is the rank's own again.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_CHECK_DEALS_H
#define OSLO_PASSES_CHECK_DEALS_H

#include "dialects/exec/ExecOps.h"

#include <deque>
#include <map>

namespace oslo {

enum class Deal : unsigned {};

class Deals {
public:
  explicit Deals(exec::ProgramOp program);

  /// The axes that `deal` was first made from.
  AxisSet getHome(Deal deal) const { return at(deal).home; }
  /// Along which the ranks hold different blocks.
  AxisSet getAxes(Deal deal) const { return at(deal).axes; }
  /// By how many places `deal` rotates its home, if that is all that it does.
  std::optional<int64_t> getDistance(Deal deal) const {
    return at(deal).distance;
  }
  bool isOwn(Deal deal) const { return getDistance(deal) == 0; }
  /// Whether each rank holds another block of one dimension under each.
  bool areApart(Deal a, Deal b) const;
  /// How many blocks the rank that has fewest lacks under all of `deals`.
  int64_t countMissing(llvm::ArrayRef<Deal> deals) const;

  /// `axes` must be those of a ring or a permute, or some of them.
  Deal getOwn(AxisSet axes) { return add(axes, getOwnBlocks(axes)); }
  Deal permute(Deal deal, AxisSet axes, llvm::ArrayRef<int64_t> sources);
  /// Each rank holds the block `distance` after the one that it did.
  Deal rotate(Deal deal, int64_t distance);
  /// The rotation that `scalar` numbers the blocks of, if it is a remainder of
  /// the coordinates that does.
  std::optional<Deal> evaluate(mlir::Value scalar);

private:
  /// By the row-major index of a rank over `ringAxes`.
  using Blocks = std::vector<int64_t>;

  struct Entry {
    AxisSet home, axes;
    std::optional<int64_t> distance;
    Blocks blocks;
  };

  const Entry &at(Deal deal) const { return entries[unsigned(deal)]; }
  int64_t getStride(Axis axis) const;
  int64_t getCoordinate(int64_t rank, Axis axis) const;
  Blocks getOwnBlocks(AxisSet axes) const;
  std::optional<int64_t> findDistance(AxisSet home, const Blocks &blocks) const;
  Deal add(AxisSet home, Blocks blocks);

  MeshAttr mesh;
  /// No other axis has a second deal.
  AxisSet ringAxes = 0;
  int64_t numRanks = 1;
  std::deque<Entry> entries;
  std::map<Blocks, Deal> numbers;
};

} // namespace oslo

#endif // OSLO_PASSES_CHECK_DEALS_H
