//===- Candidates.cpp - The layouts that the pins allow -------------------===//

#include "passes/plan/Candidates.h"

#include "passes/partition/Partitioner.h"
#include "passes/plan/NamedCuts.h"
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

struct Pipeline {
  Schedule schedule;
  int64_t chunks;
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
  explicit MicrobatchRule(const Problem &problem);

  /// Empty if each of `dp` ranks can run its share `size` samples at a time.
  std::string whyNot(int64_t dp, int64_t size) const;
  /// To follow "drop microbatch=N", if ghost batches are another way out.
  StringRef getWayOut() const { return wayOut; }

  bool takesGhostBatches(MeshAttr mesh) const {
    return usesGhosts && mesh.getMb() > 1;
  }

private:
  int64_t batch;
  bool usesGhosts = false;
  std::string whyNotEven, whyNotPadded;
  StringRef wayOut;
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

/// Empty if the batch can be cut so, or else the reason.
static std::string tryCut(const Problem &problem, int64_t microbatches,
                          bool ghostBatches) {
  Sharding sharding{
      problem.classes,
      MeshAttr::get(problem.getContext(), 1, 1, microbatches, 1, 1),
      {},
      /*sequenceParallel=*/false,
      ghostBatches};
  for (CallOp call : problem.segments)
    if (auto graph = partitionGraph(call, sharding); !graph)
      return llvm::toString(graph.takeError());
  return "";
}

bool oslo::couplesSamples(const Problem &problem) {
  return !tryCut(problem, problem.batch, /*ghostBatches=*/false).empty();
}

MicrobatchRule::MicrobatchRule(const Problem &problem)
    : batch(problem.batch),
      whyNotEven(tryCut(problem, batch, /*ghostBatches=*/false)) {
  if (!whyNotEven.empty()) {
    std::string whyNoGhosts = tryCut(problem, batch, /*ghostBatches=*/true);
    usesGhosts = problem.request.allowsGhostBatches;
    if (usesGhosts)
      whyNotEven = whyNoGhosts;
    else if (whyNoGhosts.empty())
      wayOut =
          ", or give each micro-batch its own statistics with --ghost-batch";
  }
  if (whyNotEven.empty())
    whyNotPadded = tryCut(problem, batch + 1, usesGhosts);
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

/// Those that the pins allow for `stages`, the simplest first.
static SmallVector<Pipeline> listPipelines(const Pins &pins, int64_t stages) {
  SmallVector<Pipeline> pipelines;
  auto add = [&](Schedule schedule, int64_t chunks) {
    if (pins.schedule.value_or(schedule) == schedule &&
        obeys(pins.chunks, chunks))
      pipelines.push_back({schedule, chunks});
  };
  // GPipe is as fast as 1F1B and needs more memory.
  add(pins.schedule == Schedule::GPipe ? Schedule::GPipe : Schedule::OneFOneB,
      1);
  add(Schedule::ZeroBubble, 1);
  for (int64_t chunks : {2, 3, 4, 6, 8})
    add(Schedule::Interleaved, chunks);
  add(Schedule::V, 2);
  if (pipelines.empty())
    add(Schedule::Interleaved, *pins.chunks);
  // One stage has no bubble to fill.
  if (stages == 1)
    pipelines.truncate(1);
  return pipelines;
}

/// Those of them whose parts the model's calls and the pinned cuts allow.
static SmallVector<Pipeline> listPipelines(const Problem &problem,
                                           int64_t stages, int64_t cuts) {
  SmallVector<Pipeline> pipelines = listPipelines(problem.request.pins, stages);
  llvm::erase_if(pipelines, [&](Pipeline pipeline) {
    int64_t parts = stages * pipeline.chunks;
    return parts <= cuts || parts > std::ssize(problem.calls);
  });
  return pipelines;
}

static void requireParts(GridSieve &sieve, const Problem &problem,
                         int64_t cuts) {
  size_t calls = problem.calls.size();
  sieve.require(
      [&](Grid grid) { return size_t(grid.pp) <= calls; },
      formatv(
          "the pins ask for more stages than the {0} that the model can be cut "
          "into; pin pp={0} or less",
          calls));
  sieve.require(
      [&](Grid grid) { return !listPipelines(problem, grid.pp, 0).empty(); },
      formatv(
          "the pins ask for more chunks, over all stages, than the {0} that "
          "the model can be cut into; pin fewer stages or chunks",
          calls));
  sieve.require(
      [&](Grid grid) { return !listPipelines(problem, grid.pp, cuts).empty(); },
      formatv("--cut makes {0} parts, but the pins and the cluster allow no "
              "pp * chunks from {0} to {1}; drop cuts, or allow more stages",
              cuts + 1, calls));
}

static GridSieve sieveGrids(const Problem &problem, int64_t cuts,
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
  requireParts(sieve, problem, cuts);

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
          formatv("{0}; drop microbatch={1}{2}",
                  rule.whyNot(sieve.grids.front().dp, *size), *size,
                  rule.getWayOut()));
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

static SmallVector<int64_t> listZeroLevels(const Pins &pins, int64_t dp) {
  if (pins.zero || dp == 1)
    return {pins.zero.value_or(0)};
  return {0, 1, 2, 3};
}

static SmallVector<MeshAttr> listMeshes(const Problem &problem, Grid grid,
                                        const MicrobatchRule &rule) {
  std::optional<int64_t> pin = problem.request.pins.microbatch;
  int64_t share = llvm::divideCeilSigned(problem.batch, grid.dp);
  SmallVector<MeshAttr> meshes;
  for (int64_t size : pin ? std::set{*pin} : listMicrobatchSizes(share))
    if (rule.whyNot(grid.dp, size).empty())
      meshes.push_back(MeshAttr::get(problem.getContext(), grid.pp, grid.dp,
                                     llvm::divideCeilSigned(share, size),
                                     grid.tp, size));
  // The statistics of one sample may be no statistics at all.
  if (!pin && grid.dp == 1)
    llvm::erase_if(meshes, [&](MeshAttr mesh) {
      return rule.takesGhostBatches(mesh) && mesh.getMicrobatch() == 1;
    });
  return meshes;
}

llvm::Expected<SearchSpace> oslo::listLayouts(const Problem &problem) {
  const Pins &pins = problem.request.pins;
  SearchSpace space;
  if (llvm::Error error = findNamedCuts(problem).moveInto(space.pinnedCuts))
    return error;
  int64_t cuts = std::ssize(space.pinnedCuts);
  MicrobatchRule rule(problem);
  GridSieve sieve = sieveGrids(problem, cuts, rule);
  if (sieve.grids.empty())
    return llvm::createStringError(sieve.reason);

  std::map<int64_t, SmallVector<ParameterDimAttr>> splits;
  for (Grid grid : sieve.grids) {
    if (!splits.contains(grid.tp))
      splits[grid.tp] = chooseTensorSplits(problem, grid.tp);
    for (bool sp : {false, true}) {
      if (pins.sp.value_or(sp) != sp ||
          (sp && (grid.tp == 1 || !problem.classes.getSequence())))
        continue;
      LayoutFamily &family = space.families.emplace_back();
      for (MeshAttr mesh : listMeshes(problem, grid, rule))
        for (auto [schedule, chunks] : listPipelines(problem, grid.pp, cuts))
          for (int64_t zero : listZeroLevels(pins, grid.dp))
            family.push_back({mesh, splits[grid.tp], sp, schedule, chunks, zero,
                              rule.takesGhostBatches(mesh)});
    }
  }
  return space;
}
