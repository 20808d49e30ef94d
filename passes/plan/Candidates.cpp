//===- Candidates.cpp - The layouts that the pins allow -------------------===//

#include "passes/plan/Candidates.h"

#include "passes/partition/Partitioner.h"
#include "passes/plan/TensorSplits.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>
#include <set>

using namespace mlir;
using namespace oslo;
using llvm::formatv;

namespace {
struct Grid {
  int64_t dp, tp, pp;
};

/// Keeps the grids that pass each test, and remembers why the last one went.
class GridSieve {
public:
  explicit GridSieve(int64_t devices);

  void require(function_ref<bool(Grid)> test, std::string why) {
    if (!grids.empty())
      reason = std::move(why);
    llvm::erase_if(grids, [&](Grid grid) { return !test(grid); });
  }

  /// Drops the others only if some grid passes.
  void prefer(function_ref<bool(Grid)> test) {
    if (llvm::any_of(grids, test))
      require(test, "");
  }

  SmallVector<Grid> grids;
  std::string reason;
};

/// Which sizes of micro-batch a model allows. Only the padding of the batch can
/// change that, so one even cut and one padded cut stand for all.
class MicrobatchRule {
public:
  explicit MicrobatchRule(const Problem &problem)
      : batch(problem.batch), whyNotEven(tryCut(problem, batch)),
        whyNotPadded(whyNotEven.empty() ? tryCut(problem, batch + 1) : "") {}

  /// Empty if each of `dp` ranks can run its share `size` samples at a time.
  std::string whyNot(int64_t dp, int64_t size) const;

private:
  static std::string tryCut(const Problem &problem, int64_t microbatches);

  int64_t batch;
  std::string whyNotEven, whyNotPadded;
};
} // namespace

static std::set<int64_t> listDivisors(int64_t number) {
  std::set<int64_t> divisors;
  for (int64_t small = 1; small * small <= number; ++small)
    if (number % small == 0)
      divisors.insert({small, number / small});
  return divisors;
}

GridSieve::GridSieve(int64_t devices) {
  for (int64_t tp : listDivisors(devices))
    for (int64_t pp : listDivisors(devices / tp))
      grids.push_back({devices / tp / pp, tp, pp});
}

static bool obeys(std::optional<int64_t> pin, int64_t size) {
  return pin.value_or(size) == size;
}

static std::string spellSizePins(const Pins &pins) {
  SmallVector<std::string> words;
  for (auto [key, pin] :
       {std::pair("dp", pins.dp), std::pair("tp", pins.tp), {"pp", pins.pp}})
    if (pin)
      words.push_back(formatv("{0}={1}", key, *pin));
  return llvm::join(words, ",");
}

std::string MicrobatchRule::tryCut(const Problem &problem,
                                   int64_t microbatches) {
  Sharding sharding{
      problem.classes,
      MeshAttr::get(problem.getContext(), 1, 1, microbatches, 1, 1),
      {}};
  for (CallOp call : problem.segments)
    if (auto graph = partitionGraph(call, sharding); !graph)
      return llvm::toString(graph.takeError());
  return "";
}

std::string MicrobatchRule::whyNot(int64_t dp, int64_t size) const {
  int64_t count = llvm::divideCeilSigned(batch, dp * size);
  if (count == 1)
    return "";
  if (count > kMaxMicrobatches)
    return formatv("a step would have {0} micro-batches, wanted at most {1}",
                   count, kMaxMicrobatches);
  if (!whyNotPadded.empty() && dp * count * size != batch)
    return whyNotPadded + " that do not divide the batch evenly";
  return whyNotEven;
}

static GridSieve sieveGrids(const Problem &problem,
                            const MicrobatchRule &rule) {
  const Cluster &cluster = problem.request.cluster;
  const Pins &pins = problem.request.pins;
  GridSieve sieve(cluster.devices);
  sieve.require(
      [&](Grid grid) {
        return obeys(pins.dp, grid.dp) && obeys(pins.tp, grid.tp) &&
               obeys(pins.pp, grid.pp);
      },
      formatv(
          "with the pins {0}, dp * tp * pp cannot equal the cluster's number "
          "of devices, {1}; change the pins or --cluster",
          spellSizePins(pins), cluster.devices));
  sieve.require(
      [&](Grid grid) { return grid.pp <= std::ssize(problem.calls); },
      formatv(
          "the pins ask for more stages than the {0} that the model can be cut "
          "into; pin pp={0} or less",
          problem.calls.size()));

  if (pins.sp.value_or(false)) {
    sieve.require(
        [](Grid grid) { return grid.tp > 1; },
        "sp=1 splits the sequence among tensor-parallel ranks, but the "
        "pins and the cluster leave tp=1; drop sp=1 or raise tp");
    sieve.require(
        [&](Grid) { return problem.classes.getSequence().has_value(); },
        "sp=1 needs a sequence, but each dimension between this model's "
        "segments "
        "is the batch or belongs to a weight; drop sp=1");
  }

  if (std::optional<int64_t> size = pins.microbatch) {
    auto getShare = [&](Grid grid) {
      return llvm::divideCeilSigned(problem.batch, grid.dp);
    };
    sieve.require(
        [&](Grid grid) { return *size <= getShare(grid); },
        formatv("microbatch={0} is more than a data-parallel rank's "
                "share of the batch of {1}; pin a smaller microbatch or "
                "dp, or raise --batch",
                *size, problem.batch));
    if (!sieve.grids.empty())
      sieve.require(
          [&](Grid grid) { return rule.whyNot(grid.dp, *size).empty(); },
          formatv("{0}; drop microbatch={1}",
                  rule.whyNot(sieve.grids.front().dp, *size), *size));
  }

  sieve.prefer([&](Grid grid) { return grid.dp <= problem.batch; });
  sieve.prefer([&](Grid grid) { return grid.tp <= cluster.devicesPerNode; });
  return sieve;
}

/// The sizes that waste nothing, and powers of two for a share that has few.
static std::set<int64_t> listMicrobatchSizes(int64_t share) {
  std::set<int64_t> sizes = listDivisors(share);
  for (int64_t size = 2; size < share; size *= 2)
    if (*sizes.lower_bound(size) >= 2 * size)
      sizes.insert(size);
  return sizes;
}

llvm::Expected<std::vector<LayoutFamily>>
oslo::listLayouts(const Problem &problem) {
  const Pins &pins = problem.request.pins;
  MicrobatchRule rule(problem);
  GridSieve sieve = sieveGrids(problem, rule);
  if (sieve.grids.empty())
    return llvm::createStringError(sieve.reason);

  std::map<int64_t, SmallVector<ParameterDimAttr>> splits;
  std::vector<LayoutFamily> families;
  for (auto [dp, tp, pp] : sieve.grids) {
    if (!splits.contains(tp))
      splits[tp] = chooseTensorSplits(problem, tp);
    int64_t share = llvm::divideCeilSigned(problem.batch, dp);
    std::set<int64_t> sizes = pins.microbatch ? std::set{*pins.microbatch}
                                              : listMicrobatchSizes(share);
    std::erase_if(sizes,
                  [&](int64_t size) { return !rule.whyNot(dp, size).empty(); });
    for (bool sp : {false, true}) {
      if (pins.sp.value_or(sp) != sp ||
          (sp && (tp == 1 || !problem.classes.getSequence())))
        continue;
      LayoutFamily &family = families.emplace_back();
      for (int64_t size : sizes)
        family.push_back(
            {MeshAttr::get(problem.getContext(), pp, dp,
                           llvm::divideCeilSigned(share, size), tp, size),
             splits[tp], sp, pins.schedule.value_or(Schedule::OneFOneB)});
    }
  }
  return families;
}
