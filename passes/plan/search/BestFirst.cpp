//===- BestFirst.cpp - The queue of what may still win --------------------===//

#include "passes/plan/search/BestFirst.h"

#include "passes/plan/search/Confirm.h"
#include "passes/plan/search/Leanest.h"
#include "passes/plan/search/Polish.h"

using namespace mlir;
using namespace oslo;

/// Where bounds tell little, as when launches take all the time, this ends the
/// search.
constexpr int64_t kMostEffort = 300;
constexpr int64_t kMostPolishes = 32, kMostLateFronts = 64;
/// The same for each step on a layout, once some plan is at hand.
constexpr int64_t kMostEstimates = 8192, kMostRelaxations = 512,
                  kMostPlacements = 48;

BestFirst::BestFirst(Measurements &measurements, SearchSpace &space)
    : measurements(measurements), request(measurements.problem.request),
      space(space), probes(measurements, space),
      fastest(space.families.size(), INFINITY), mostEffort(kMostEffort),
      polishesLeft(kMostPolishes), lateFrontsLeft(kMostLateFronts) {
  for (auto [index, family] : llvm::enumerate(space.families))
    push({index, Known::Family, getLeastSeconds(probes, family)});
}

int64_t BestFirst::getEffort() const {
  constexpr int64_t kPerFront = 4;
  return measurements.countModels() + kPerFront * withFronts.size();
}

/// What makes a layout harder to understand.
static int64_t countFeatures(const Family &family, const Layout *layout) {
  const Grid &grid = family.grid;
  int64_t features = (grid.tp > 1) + family.sequenceParallel +
                     2 * (grid.tensorMode != TensorMode::OneD) +
                     (family.contextMode != ContextMode::Ring);
  for (Axis axis : listAxes(axisBit(Axis::Expert) | kTileAxes))
    features += grid.sizes[axis] > 1 ? 1 + llvm::Log2_64(grid.sizes[axis]) : 0;
  if (layout)
    features += layout->zero + std::min<int64_t>(layout->chunks - 1, 8) +
                (layout->schedule != Schedule::OneFOneB) +
                (layout->order != AxisOrder());
  return features;
}

// Times this close are equal, and the simpler layout wins.
void BestFirst::push(Entry entry) {
  constexpr double kPerFeature = 1e-4;
  double handicap =
      kPerFeature *
      double(countFeatures(space.families[entry.family], entry.layout.get()));
  if (std::isfinite(entry.seconds))
    queue.emplace(entry.seconds * (1 + handicap), std::move(entry));
}

//===----------------------------------------------------------------------===//
// Families and meshes
//===----------------------------------------------------------------------===//

void BestFirst::openFamily(Entry entry) {
  // A probe takes as long as a layout, so for a few it is not worth it.
  constexpr size_t kFewFamilies = 4;
  const Family &family = space.families[entry.family];
  double seconds = getLeastSeconds(probes, family);
  if (seconds > entry.seconds ||
      (space.families.size() > kFewFamilies && getEffort() < mostEffort &&
       probes.sharpen(family))) {
    entry.seconds = seconds;
    return push(std::move(entry));
  }
  for (const Layout &mesh : space.listMeshes(family)) {
    if (!space.accepts(mesh))
      continue;
    layouts += std::ssize(space.listSchedules(mesh));
    push({entry.family, Known::Mesh, std::max(seconds, getBound(family, mesh)),
          std::make_unique<Layout>(mesh)});
  }
}

double BestFirst::getBound(const Family &family, const Layout &mesh,
                           double enough) {
  MeshBound bound(space.problem, probes, mesh,
                  probes.getLeastWork(family, mesh));
  std::vector<Layout> schedules = space.listSchedules(mesh);
  while (true) {
    std::pair<double, const Layout *> least(INFINITY, nullptr);
    for (const Layout &layout : schedules)
      least = std::min(least, {bound.getLeastSeconds(layout), &layout});
    if (least.first > enough || !least.second || !bound.sharpen(*least.second))
      return least.first;
  }
}

void BestFirst::openMesh(Entry entry) {
  const Family &family = space.families[entry.family];
  if (isSpent() && !measurements.hasModel(*entry.layout))
    return;
  // The meshes that were measured meanwhile may tell more.
  if (double seconds = getBound(family, *entry.layout, entry.seconds);
      seconds > entry.seconds) {
    entry.seconds = seconds;
    return push(std::move(entry));
  }
  if (!isSpent() && !measurements.hasModel(*entry.layout) &&
      probes.sharpen(family, entry.layout->mesh.getMicrobatch()))
    return push(std::move(entry));
  for (const Layout &mesh : space.listSplits(*entry.layout)) {
    if (llvm::errorToBool(measurements.getModel(mesh).takeError()))
      continue;
    auto bound = std::make_shared<MeshBound>(space.problem, probes, mesh,
                                             probes.add(family, mesh));
    for (const Layout &layout : space.listSchedules(mesh))
      push({entry.family, Known::Work, bound->getLeastSeconds(layout),
            std::make_unique<Layout>(layout), nullptr, bound});
  }
}

//===----------------------------------------------------------------------===//
// Layouts
//===----------------------------------------------------------------------===//

void BestFirst::notePlaced(Entry &entry) {
  entry.known = Known::Placements;
  double seconds = entry.candidate->getSeconds();
  fastest[entry.family] = std::min(fastest[entry.family], seconds);
  fastestOfAll = std::min(fastestOfAll, seconds);
  hasHope = true;
}

double BestFirst::getPolishedSeconds(const Candidate &candidate) const {
  constexpr double kAvoidableIdle = 1.0 / 3;
  bool mayGain = polishesLeft > 0 &&
                 canPolish(space.problem, candidate.plan.layout.getShape());
  return candidate.getSeconds() -
         (mayGain ? kAvoidableIdle * candidate.estimate.time.pipeline : 0);
}

/// The allocation may show that there is more room than was estimated. A small
/// gain from that is not worth finding out.
static double getHopedSeconds(Placer &placer, const Candidate &placed,
                              Space limits) {
  constexpr int64_t kErrorOneIn = 20;
  constexpr double kSmallGain = 1.002;
  limits.device += limits.device / kErrorOneIn;
  std::optional<Candidate> roomier = placer.placeAgain(
      placed.plan, std::vector<Space>(placed.estimate.stages.size(), limits));
  return std::min(placed.getSeconds(),
                  roomier ? kSmallGain * roomier->getSeconds() : INFINITY);
}

void BestFirst::place(Entry entry, Placer &placer, double toBeat) {
  Space limits = request.getLimits();
  if (placer.getLeastBytes(Memory::Device, limits.host) <= limits.device) {
    // It is back because what it had to beat has failed.
    if (entry.seconds >= toBeat)
      toBeat = INFINITY;
    entry.seconds = toBeat;
    if (std::optional<Candidate> placed =
            placer.placeWithin(entry.candidate->plan, limits, toBeat)) {
      *entry.candidate = std::move(*placed);
      notePlaced(entry);
      entry.seconds =
          std::min(getHopedSeconds(placer, *entry.candidate, limits),
                   getPolishedSeconds(*entry.candidate));
    }
    push(std::move(entry));
  }
  // Where nothing fits, this saves finding that out for each layout.
  constexpr int64_t kMisses = 8;
  if (!hasHope && ++misses >= kMisses &&
      !(hasHope = mayAnyFit(measurements, space)))
    queue.clear();
}

void BestFirst::improve(Entry entry, Placer &placer) {
  Candidate &candidate = *entry.candidate;
  if (canPolish(space.problem, candidate.plan.layout.getShape())) {
    if (polishesLeft-- > 0 || candidate.getSeconds() <= fastestOfAll)
      polish(space.problem, placer, candidate);
    notePlaced(entry);
    entry.seconds = entry.isFastest ? candidate.getSeconds()
                                    : getHopedSeconds(placer, candidate,
                                                      request.getLimits());
  }
  entry.known = Known::Polish;
  push(std::move(entry));
}

// Loose bounds come first in the queue, and could use up all steps before a
// tight one has its turn. So each family also has a few steps of its own, and
// layouts with one stage, which are quick and tightly bounded, have no limit.
bool BestFirst::takeStep(const Entry &entry) {
  constexpr int64_t kShares = kMostPlacements;
  if (fastestOfAll == INFINITY || entry.layout->mesh.getPp() == 1)
    return true;
  int64_t most = entry.known == Known::Work       ? kMostEstimates
                 : entry.known == Known::Schedule ? kMostRelaxations
                                                  : kMostPlacements;
  return ++steps[entry.known] <= most ||
         ++ownSteps[{entry.family, entry.known}] <= most / kShares;
}

void BestFirst::advance(Entry entry, double toBeat) {
  if (entry.known == Known::Family)
    return openFamily(std::move(entry));
  if (entry.known == Known::Mesh)
    return openMesh(std::move(entry));

  Layout layout = *entry.layout;
  if (entry.known != Known::Placements && !takeStep(entry))
    return;
  if (entry.known == Known::Work) {
    entry.bound->sharpen(layout);
    double seconds = entry.bound->getLeastSeconds(layout);
    if (seconds > entry.seconds) {
      entry.seconds = seconds;
      return push(std::move(entry));
    }
  }
  Placer placer(measurements, layout, space.pinnedCuts);
  if (entry.known == Known::Placements)
    return improve(std::move(entry), placer);
  if (entry.known == Known::Budget)
    return place(std::move(entry), placer, toBeat);
  if (entry.known == Known::Schedule) {
    const Profile *profile =
        llvm::cantFail(measurements.getModel(layout)).profile.get();
    if (isSpent() && !withFronts.contains(profile) && lateFrontsLeft-- <= 0)
      return;
    withFronts.insert(profile);
    entry.known = Known::Budget;
    entry.seconds =
        std::max(entry.seconds, getPolishedSeconds(*entry.candidate) +
                                    placer.getLeastDelay(entry.candidate->plan,
                                                         request.getLimits()));
    return push(std::move(entry));
  }
  if (double seconds =
          entry.bound->getLeastSeconds(layout, placer.getTotalSeconds());
      seconds > entry.seconds) {
    entry.seconds = seconds;
    return push(std::move(entry));
  }
  // Saving memory only costs time, so the plan that ignores it is a bound.
  std::optional<Candidate> candidate = placer.placeFastest();
  if (!candidate)
    return;
  entry.known = Known::Schedule;
  entry.seconds = getPolishedSeconds(*candidate);
  entry.candidate = std::make_unique<Candidate>(std::move(*candidate));
  entry.isFastest = entry.candidate->fits(request);
  if (entry.isFastest)
    notePlaced(entry);
  else
    entry.seconds += entry.bound->getLeastDelay(layout);
  push(std::move(entry));
}

//===----------------------------------------------------------------------===//
// Finalists
//===----------------------------------------------------------------------===//

// An estimate may be a little too high. So where it just loses, its plan is
// still simulated, unless one of that mesh has been.
bool BestFirst::mayWin(const Entry &entry, double toBeat) const {
  // Less than this is not worth another allocation.
  constexpr double kLeastGain = 2e-3;
  if (entry.seconds < (1 - kLeastGain) * toBeat)
    return true;
  return entry.known > Known::Work &&
         llvm::none_of(finalists, [&](const Candidate &finalist) {
           return finalist.plan.layout.mesh == entry.layout->mesh;
         });
}

FailureOr<std::optional<Candidate>> BestFirst::findWinner() {
  constexpr size_t kMostFinalists = 8;
  constexpr double kEstimateError = 0.01, kTie = 2e-4;
  std::optional<Candidate> winner;
  double toBeat = INFINITY;
  std::vector<Entry> passed;
  while (!queue.empty() && finalists.size() < kMostFinalists &&
         queue.begin()->first * (1 - kEstimateError) < toBeat) {
    Entry entry = pop();
    if (!mayWin(entry, toBeat)) {
      passed.push_back(std::move(entry));
      continue;
    }
    if (entry.known != Known::Polish) {
      advance(std::move(entry), fastestOfAll / (1 - kEstimateError));
      continue;
    }
    Candidate &candidate = *entry.candidate;
    Placer placer(measurements, *entry.layout, space.pinnedCuts);
    if (failed(confirm(space.problem, placer, candidate)))
      return failure();
    if (!candidate.fits(request))
      continue;
    if (candidate.getSeconds() < (1 - kTie) * toBeat)
      toBeat = winner.emplace(candidate).getSeconds();
    finalists.push_back(std::move(candidate));
  }
  for (Entry &entry : passed)
    push(std::move(entry));
  return winner;
}
