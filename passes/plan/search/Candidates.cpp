//===- Candidates.cpp - The layouts that the pins allow -------------------===//

#include "passes/plan/search/Candidates.h"

#include "passes/plan/cost/Topology.h"
#include "passes/plan/problem/NamedCuts.h"
#include "passes/plan/problem/Trainer.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace oslo;
using llvm::formatv;

namespace {
struct Pipeline {
  Schedule schedule;
  int64_t chunks;
};
} // namespace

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
  for (int64_t chunks : {2, 3, 4, 5, 6, 7, 8, 12, 16})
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
    return parts <= cuts || parts >= std::ssize(problem.cutPlaces);
  });
  return pipelines;
}

static void requireParts(GridSieve &sieve, const Problem &problem,
                         int64_t cuts) {
  size_t calls = problem.cutPlaces.size() - 1;
  sieve.require(
      [&](const Grid &grid) { return size_t(grid.pp) <= calls; },
      formatv(
          "the pins ask for more stages than the {0} that the model can be cut "
          "into; pin pp={0} or less",
          calls));
  sieve.require(
      [&](const Grid &grid) {
        return !listPipelines(problem, grid.pp, 0).empty();
      },
      formatv(
          "the pins ask for more chunks, over all stages, than the {0} that "
          "the model can be cut into; pin fewer stages or chunks",
          calls));
  sieve.require(
      [&](const Grid &grid) {
        return !listPipelines(problem, grid.pp, cuts).empty();
      },
      formatv("--cut makes {0} parts, but the pins and the cluster allow no "
              "pp * chunks from {0} to {1}; drop cuts, or allow more stages",
              cuts + 1, calls));
}

static void sieveGrids(GridSieve &sieve, const Problem &problem, int64_t cuts,
                       const MicrobatchRule &rule) {
  const Pins &pins = problem.request.pins;
  requireParts(sieve, problem, cuts);

  if (pins.sp.value_or(false)) {
    sieve.require(
        [](const Grid &grid) { return grid.tp > 1; },
        "sp=1 splits the sequence among tensor-parallel ranks, but the "
        "pins and the cluster leave tp=1; drop sp=1 or raise tp");
    sieve.require(
        [&](const Grid &) { return problem.classes.getSequence().has_value(); },
        "sp=1 needs a sequence, but each dimension between this model's "
        "segments "
        "is the batch or belongs to a weight; drop sp=1");
  }

  if (std::optional<int64_t> size = pins.microbatch) {
    auto getShare = [&](const Grid &grid) {
      return llvm::divideCeilSigned(problem.batch, grid.dp);
    };
    sieve.require(
        [&](const Grid &grid) { return *size <= getShare(grid); },
        formatv("microbatch={0} is more than a data-parallel rank's "
                "share of the batch of {1}; pin a smaller microbatch or "
                "dp, or raise --batch",
                *size, problem.batch));
    if (!sieve.grids.empty())
      sieve.require(
          [&](const Grid &grid) { return rule.whyNot(grid.dp, *size).empty(); },
          formatv("{0}; drop microbatch={1}{2}",
                  rule.whyNot(sieve.grids.front().dp, *size), *size,
                  rule.getWayOut()));
  }
}

static llvm::Error tryToShard(const Problem &problem,
                              const Partitioning &choices) {
  return Sharding::create(problem.getModel(), problem.classes, choices)
      .takeError();
}

static llvm::Error tryAxis(const Problem &problem, Axis axis, int64_t size) {
  return tryToShard(problem, {MeshAttr::get(problem.getContext(),
                                            {{axis, size}}, problem.batch)});
}

/// The axes for which a model may have nothing to split.
constexpr AxisSet kOptionalAxes = axisBit(Axis::Expert) | kTileAxes;

/// The most ranks that the model takes on each of them that is not pinned.
static AxisSizes findLargestSizes(const Problem &problem) {
  const Pins &pins = problem.request.pins;
  int64_t devices = problem.request.cluster.devices;
  auto divisors = llvm::to_vector(listDivisors(devices));
  divisors.erase(divisors.begin());
  AxisSizes most;
  for (Axis axis : listAxes(kOptionalAxes)) {
    if (getPin(pins, axis))
      continue;
    const int64_t *refused = llvm::partition_point(divisors, [&](int64_t size) {
      return !llvm::errorToBool(tryAxis(problem, axis, size));
    });
    most[axis] = refused == divisors.begin() ? 1 : refused[-1];
  }
  return most;
}

/// Without attention, the modes give the same program.
static SmallVector<ContextMode> listContextModes(const Problem &problem,
                                                 bool splitsSequence) {
  const Pins &pins = problem.request.pins;
  if (pins.cpMode || !splitsSequence || !problem.attends)
    return {pins.cpMode.value_or(ContextMode::Ring)};
  return {ContextMode::Ring, ContextMode::Heads};
}

static std::vector<Family> listFamilies(const Problem &problem,
                                        ArrayRef<Grid> grids) {
  const Pins &pins = problem.request.pins;
  std::vector<Family> families;
  for (const Grid &grid : grids) {
    bool offersSequence = grid.tp > 1 && problem.classes.getSequence();
    for (bool sp : {false, true})
      if (pins.sp ? pins.sp == sp : !sp || offersSequence)
        for (ContextMode mode : listContextModes(
                 problem, grid.sizes[Axis::Context] > 1 ||
                              (sp && grid.tensorMode != TensorMode::OneD)))
          families.push_back({grid, sp, mode});
  }
  return families;
}

Layout Family::getLayout(ModelOp model,
                         std::optional<int64_t> microbatch) const {
  Layout layout;
  layout.mesh = grid.getMesh(model, microbatch);
  layout.sequenceParallel = sequenceParallel;
  layout.tensorMode = grid.tensorMode;
  layout.contextMode = contextMode;
  return layout;
}

//===----------------------------------------------------------------------===//
// SearchSpace
//===----------------------------------------------------------------------===//

/// How many of `rules` hold, up to the first that does not.
static size_t countHeld(ArrayRef<Trainer::Rule> rules, const Pins &pins,
                        const Layout &layout) {
  return rules.take_while([&](auto &rule) { return rule.allows(pins, layout); })
      .size();
}

/// Keeps the families of which the trainer runs some layout. If there are none,
/// the reason is the rule that the nearest layout breaks.
llvm::Error SearchSpace::keepForTrainer(const Trainer &trainer) {
  ArrayRef<Trainer::Rule> onAxes = trainer.axisRules, rest = trainer.stepRules;
  size_t mostOnAxes = 0, mostOfRest = 0;
  llvm::erase_if(families, [&](const Family &family) {
    size_t held = countHeld(onAxes, problem.request.pins,
                            family.getLayout(problem.getModel()));
    mostOnAxes = std::max(mostOnAxes, held);
    if (held < onAxes.size())
      return true;
    for (const Layout &mesh : listMeshes(family)) {
      for (const Layout &layout : listSchedules(mesh)) {
        held = countHeld(rest, problem.request.pins, layout);
        if (held == rest.size())
          return false;
        mostOfRest = std::max(mostOfRest, held);
      }
    }
    return true;
  });
  if (families.empty())
    return trainer.refuse(mostOnAxes < onAxes.size() ? onAxes[mostOnAxes].why
                                                     : rest[mostOfRest].why);
  this->trainer = &trainer;
  return llvm::Error::success();
}

SearchSpace::SearchSpace(const Problem &problem)
    : problem(problem), rule(problem),
      splits(std::make_unique<SplitSearch>(problem)) {}

llvm::Expected<SearchSpace> SearchSpace::create(const Problem &problem) {
  const Request &request = problem.request;
  if (request.trainer)
    if (llvm::Error error = request.trainer->check(request))
      return error;
  SearchSpace space(problem);
  if (llvm::Error error = findNamedCuts(problem).moveInto(space.pinnedCuts))
    return error;
  GridSieve sieve;
  if (llvm::Error error = listGrids(request.pins, request.cluster.devices,
                                    findLargestSizes(problem))
                              .moveInto(sieve.grids))
    return error;
  sieveGrids(sieve, problem, std::ssize(space.pinnedCuts), space.rule);
  if (sieve.grids.empty())
    return llvm::createStringError(sieve.reason);
  space.families = listFamilies(problem, sieve.grids);
  if (request.trainer)
    if (llvm::Error error = space.keepForTrainer(*request.trainer))
      return error;
  if (llvm::Error error = space.checkAnyIsAccepted())
    return error;
  return space;
}

llvm::Error SearchSpace::checkAnyIsAccepted() {
  for (Axis axis : listAxes(kOptionalAxes))
    if (std::optional<int64_t> pin = getPin(problem.request.pins, axis);
        pin > 1)
      if (llvm::Error error = tryAxis(problem, axis, *pin))
        return error;
  StringRef first;
  for (const Family &family : families) {
    for (const Layout &mesh : listMeshes(family)) {
      StringRef refusal = getRefusal(mesh);
      if (refusal.empty())
        return llvm::Error::success();
      first = first.empty() ? refusal : first;
    }
  }
  return first.empty() ? llvm::Error::success()
                       : llvm::createStringError(first);
}

// Each optional axis is known to be accepted, and has no bearing on the others.
StringRef SearchSpace::getRefusal(const Layout &mesh) {
  AxisSizes sizes{{Axis::Microbatch, std::min<int64_t>(mesh.mesh.getMb(), 2)}};
  for (Axis axis : listAxes(kTensorAxes))
    sizes[axis] = mesh.mesh.getSize(axis);
  auto [entry, isNew] =
      refusals.try_emplace({sizes, mesh.mesh.getMicrobatch(),
                            mesh.sequenceParallel, mesh.tensorMode});
  if (isNew)
    entry->second = llvm::toString(tryToShard(problem, mesh));
  return entry->second;
}

std::vector<Layout> SearchSpace::listMeshes(const Family &family) const {
  std::optional<int64_t> pin = problem.request.pins.microbatch;
  int64_t dp = family.grid.dp;
  int64_t share = llvm::divideCeilSigned(problem.batch, dp);
  SmallVector<AxisOrder, 3> orders;
  if (std::optional<AxisOrder> order = problem.request.pins.order)
    orders.push_back(*order);
  std::vector<Layout> meshes;
  for (int64_t size : pin ? std::set{*pin} : listMicrobatchSizes(share)) {
    if (!rule.whyNot(dp, size).empty())
      continue;
    Layout layout = family.getLayout(problem.getModel(), size);
    layout.ghostBatches = rule.takesGhostBatches(layout.mesh);
    // The statistics of one sample may be no statistics at all.
    if (layout.ghostBatches && !pin && dp * size == 1)
      continue;
    if (orders.empty())
      orders = listOrders(problem.request.cluster, layout.mesh);
    for (AxisOrder order : orders)
      meshes.emplace_back(layout).order = order;
  }
  if (trainer)
    llvm::erase_if(meshes, [&](const Layout &mesh) {
      return listSchedules(mesh).empty();
    });
  return meshes;
}

int64_t SearchSpace::getLeastMicrobatch(const Family &family) const {
  const Grid &grid = family.grid;
  int64_t share = llvm::divideCeilSigned(problem.batch, grid.dp);
  int64_t shares =
      family.sequenceParallel ? 1 : grid.tp / grid.sizes[Axis::Tensor];
  return problem.request.pins.microbatch.value_or(
      shares < share && rule.whyNot(grid.dp, shares).empty() ? shares : share);
}

std::vector<Layout> SearchSpace::listSplits(const Layout &mesh) {
  std::vector<Layout> layouts;
  if (accepts(mesh))
    for (const TensorSplits &choice : trainer &&mesh.mesh.getTp() > 1
                                          ? ArrayRef(&trainer->splits, 1)
                                          : splits->getFront(mesh))
      layouts.emplace_back(mesh).splits = choice;
  return layouts;
}

static SmallVector<int64_t> listZeroLevels(const Pins &pins, MeshAttr mesh) {
  if (pins.zero || !mesh.getActive(kReplicaAxes))
    return {pins.zero.value_or(0)};
  return {0, 1, 2, 3};
}

std::vector<Layout> SearchSpace::listSchedules(const Layout &mesh) const {
  SmallVector<Pipeline> pipelines =
      listPipelines(problem, mesh.mesh.getPp(), std::ssize(pinnedCuts));
  if (rule.needsGPipe(mesh.mesh)) {
    llvm::erase_if(pipelines, [](Pipeline one) { return one.chunks > 1; });
    pipelines.assign(pipelines.empty() ? 0 : 1, {Schedule::GPipe, 1});
  }
  SmallVector<int64_t> levels = listZeroLevels(problem.request.pins, mesh.mesh);
  std::vector<Layout> layouts;
  layouts.reserve(pipelines.size() * levels.size());
  for (auto [schedule, chunks] : pipelines) {
    for (int64_t zero : levels) {
      Layout &layout = layouts.emplace_back(mesh);
      layout.schedule = schedule;
      layout.chunks = chunks;
      layout.zero = zero;
      if (trainer && countHeld(trainer->stepRules, problem.request.pins,
                               layout) < trainer->stepRules.size())
        layouts.pop_back();
    }
  }
  return layouts;
}
