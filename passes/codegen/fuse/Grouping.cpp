//===- Grouping.cpp - Which roots share a kernel --------------------------===//
//
// Greedy: first each group joins its producers, which saves stores and loads,
// and then those that read from the same place, which saves loads and launches.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/fuse/Grouping.h"

#include "passes/codegen/kernel/Space.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

// These bound the registers that a kernel needs.
constexpr size_t kMaxRoots = 16;
constexpr int64_t kMaxColumnsReducedBothWays = 8192;
/// Keeps the search linear, and results from being made long before their use.
constexpr size_t kMaxDistance = 48;

/// Whether `op` may be run with its result in the buffer of an argument.
static bool mayAccumulate(Operation *op) {
  return llvm::any_of(op->getOperands(), [&](Value operand) {
    return isa<BlockArgument>(skipReshapes(operand)) &&
           operand.getType() == op->getResult(0).getType();
  });
}

/// Whether `read` can be served from the registers of the same kernel.
static bool canForward(Read read, const Space &space) {
  if (!read.aligned || isColumnReduction(read.source))
    return false;
  // All threads of a row would read the argument that one of them overwrites.
  return getNumElements(read.source) == space.size ||
         !mayAccumulate(read.source.getDefiningOp());
}

static bool canShareKernel(const Group &group) {
  if (group.size() > kMaxRoots)
    return false;
  SmallVector<Value, kMaxRoots> values;
  for (const Root *root : group) {
    if (!isFusible(root->op) || isa<ScatterOp>(root->op))
      return false;
    values.push_back(root->op->getResult(0));
  }
  std::optional<Space> space = findSpace(values);
  if (!space || (space->reducesRows && space->reducesColumns &&
                 space->columns > kMaxColumnsReducedBothWays))
    return false;
  for (const Root *root : group)
    for (Read read : root->reads)
      if (llvm::is_contained(values, read.source) && !canForward(read, *space))
        return false;
  return true;
}

namespace {

class Grouper {
public:
  explicit Grouper(ArrayRef<Root> roots) {
    for (const Root &root : roots)
      groups.push_back({&root});
    renumber(0);
  }

  std::vector<Group> run() && {
    mergeAll([&](size_t early, size_t late) { return reads(late, early); });
    mergeAll([&](size_t early, size_t late) {
      return reads(late, early) || shareSource(early, late);
    });
    return std::move(groups);
  }

private:
  void renumber(size_t begin) {
    for (size_t i = begin; i < groups.size(); ++i)
      for (const Root *root : groups[i])
        positions[root->op] = i;
  }

  /// The position of the group that makes `source`; arguments come after all.
  size_t getOrigin(Value source) const {
    if (auto argument = dyn_cast<BlockArgument>(source))
      return groups.size() + argument.getArgNumber();
    return positions.at(source.getDefiningOp());
  }

  SmallVector<size_t, 16> getOrigins(size_t position) const {
    SmallVector<size_t, 16> origins;
    for (const Root *root : groups[position])
      for (Read read : root->reads)
        if (size_t origin = getOrigin(read.source); origin != position)
          origins.push_back(origin);
    return origins;
  }

  bool reads(size_t reader, size_t producer) const {
    return llvm::is_contained(getOrigins(reader), producer);
  }

  /// Tables made from nothing count as sharing one.
  bool shareSource(size_t a, size_t b) const {
    auto left = getOrigins(a), right = getOrigins(b);
    return (left.empty() && right.empty()) ||
           llvm::any_of(left, [&](size_t origin) {
             return llvm::is_contained(right, origin);
           });
  }

  /// Whether a permute that ran beside work would no longer, if `behind` went
  /// after `before` and the group at `late`.
  bool losesOverlap(ArrayRef<size_t> before, ArrayRef<size_t> behind,
                    size_t late) const {
    auto permutes = [&](size_t position) {
      auto op = position < groups.size()
                    ? dyn_cast<CollectiveOp>(groups[position].front()->op)
                    : nullptr;
      return op && op.getKind() == Collective::Permute;
    };
    auto hides = [&](size_t position) {
      return hidesCollectives(groups[position].front()->op);
    };
    const size_t *sunk = llvm::find_if(behind, permutes);
    if (sunk != behind.end() && llvm::any_of(before, [&](size_t position) {
          return position > *sunk && hides(position);
        }))
      return true;
    return llvm::any_of(getOrigins(late), permutes) &&
           llvm::any_of(behind, hides);
  }

  /// Puts the joint group as early as its sources allow, and behind it those
  /// that wait for `early`. Gives its position, or nothing if `late` needs one
  /// of those.
  std::optional<size_t> merge(size_t early, size_t late) {
    Group joint = groups[early];
    joint.append(groups[late]);
    if (!canShareKernel(joint))
      return std::nullopt;

    auto sources = getOrigins(late);
    size_t lastSource = early;
    for (size_t source : sources)
      if (source < late)
        lastSource = std::max(lastSource, source);
    SmallVector<size_t> before, behind;
    for (size_t i = early + 1; i < late; ++i) {
      bool waits =
          i > lastSource || llvm::any_of(getOrigins(i), [&](size_t origin) {
            return origin == early || llvm::is_contained(behind, origin);
          });
      if (waits && llvm::is_contained(sources, i))
        return std::nullopt;
      (waits ? behind : before).push_back(i);
    }

    if (losesOverlap(before, behind, late))
      return std::nullopt;

    SmallVector<Group> ordered;
    for (size_t i : before)
      ordered.push_back(std::move(groups[i]));
    ordered.push_back(std::move(joint));
    for (size_t i : behind)
      ordered.push_back(std::move(groups[i]));
    llvm::move(ordered, groups.begin() + early);
    groups.erase(groups.begin() + late);
    renumber(early);
    return early + before.size();
  }

  void mergeAll(function_ref<bool(size_t, size_t)> isWorthMerging) {
    for (size_t late = 1; late < groups.size(); ++late) {
      if (!isFusible(groups[late].front()->op))
        continue;
      size_t first = late - std::min(late, kMaxDistance);
      for (size_t early = late; early-- > first;) {
        if (!isFusible(groups[early].front()->op) ||
            !isWorthMerging(early, late))
          continue;
        if (std::optional<size_t> joint = merge(early, late)) {
          // The joint group may now join others.
          late = std::max<size_t>(*joint, 1) - 1;
          break;
        }
      }
    }
  }

  std::vector<Group> groups;
  DenseMap<Operation *, size_t> positions;
};

} // namespace

std::vector<Group> codegen::groupRoots(ArrayRef<Root> roots) {
  return Grouper(roots).run();
}
