//===- RunnersUp.cpp - The plans that explain the winner ------------------===//

#include "passes/plan/search/BestFirst.h"
#include "passes/plan/search/Confirm.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace oslo;

/// Runners-up only explain the winner, so they get a small share of the effort
/// that it took, and mostly use what has been measured.
class BestFirst::Explainer {
public:
  Explainer(BestFirst &search, const Candidate &winner)
      : search(search), measurements(search.measurements),
        request(search.request), winner(winner),
        effortLimit(search.getEffort() +
                    std::max(kLeastEffort, search.getEffort() / kEffortOneIn)) {
  }

  /// The best plans of the families that came closest.
  void addNearest();
  /// The meshes that people would try.
  void addGuesses();
  /// The winner's mesh under the usual schedule, and the usual levels of ZeRO.
  void addVariations();
  /// The winner, and those so far that would beat it, if they could keep
  /// everything on the device.
  void addTemptations();
  /// Those that fit come first, and of them the fastest.
  void sort();
  /// Simulates the first few, as far as that is cheap.
  void simulateNearest();

  std::vector<Candidate> found;

private:
  static constexpr int64_t kLeastEffort = 6, kEffortOneIn = 10;
  static constexpr size_t kNearest = 3, kMostFamilies = 8, kMost = 12,
                          kMostUnfit = 3;

  /// Whatever the order of their axes.
  bool hasRanks(Layout layout) const;
  void add(std::optional<Candidate> other);
  bool mayMeasure() const { return search.getEffort() < effortLimit; }

  /// Replaces `best` if `layout` has a plan that fits and is faster. Until one
  /// fits, `best` is the leanest.
  void tryLayout(const Layout &layout, std::optional<Candidate> &best);
  void tryMesh(const Family &family, const Layout &mesh,
               std::optional<Candidate> &best);
  std::optional<Candidate> tryFamily(const Family &family);

  BestFirst &search;
  Measurements &measurements;
  const Request &request;
  const Candidate &winner;
  int64_t effortLimit;
  size_t unfit = 0;
};

bool BestFirst::Explainer::hasRanks(Layout layout) const {
  auto isAlike = [&](const Candidate &other) {
    layout.order = other.plan.layout.order;
    return layout.hasSameRanks(other.plan.layout);
  };
  return isAlike(winner) || llvm::any_of(found, isAlike);
}

void BestFirst::Explainer::add(std::optional<Candidate> other) {
  // Plans that are further off teach nothing, and squeeze a plot of the others.
  constexpr double kFarSlower = 3, kFarFuller = 4;
  // An estimate is not sure of a smaller excess.
  constexpr double kSureExcess = 1.05;
  if (!other || found.size() == kMost ||
      other->getSeconds() > kFarSlower * winner.getSeconds())
    return;
  double fullness =
      double(other->getPeak().device) / double(request.getLimits().device);
  if (other->fits(request) ||
      (fullness > kSureExcess && fullness < kFarFuller && unfit++ < kMostUnfit))
    found.push_back(std::move(*other));
}

//===----------------------------------------------------------------------===//
// A short search
//===----------------------------------------------------------------------===//

void BestFirst::Explainer::tryLayout(const Layout &layout,
                                     std::optional<Candidate> &best) {
  double toBeat = best && best->fits(request) ? best->getSeconds() : INFINITY;
  Space limits = request.getLimits();
  Placer placer(measurements, layout, search.space.pinnedCuts);
  std::optional<Candidate> placed = placer.placeFastest();
  if (!placed || placed->getSeconds() >= toBeat)
    return;
  if (!placed->fits(request)) {
    const Profile *profile =
        llvm::cantFail(measurements.getModel(layout)).profile.get();
    if (!mayMeasure() && !search.withFronts.contains(profile))
      return;
    search.withFronts.insert(profile);
    placed = placer.getLeastBytes(Memory::Device, limits.host) <= limits.device
                 ? placer.placeWithin(placed->plan, limits, toBeat)
                 : std::nullopt;
  }
  // The leanest cuts for several chunks can take as long as the whole search.
  if (!placed && std::isinf(toBeat) && layout.chunks == 1)
    placed = placer.placeLeanest(Memory::Device, limits.host,
                                 best ? best->getPeak().device : kNoLimit);
  if (placed && placed->getSeconds() < toBeat)
    best = std::move(placed);
}

/// Settles the level of ZeRO under the simplest schedule, and then the
/// schedule.
void BestFirst::Explainer::tryMesh(const Family &family, const Layout &mesh,
                                   std::optional<Candidate> &best) {
  constexpr int64_t kMostChunks = 5;
  if (llvm::errorToBool(measurements.getModel(mesh).takeError()))
    return;
  MeshBound bound(search.space.problem, search.probes, mesh,
                  search.probes.add(family, mesh));
  std::vector<Layout> layouts = search.space.listSchedules(mesh);
  for (const Layout &layout : layouts) {
    bool isSimplest = layout.schedule == layouts.front().schedule &&
                      layout.chunks == layouts.front().chunks;
    bool hasFit = best && best->fits(request);
    if (!isSimplest && !(hasFit && layout.chunks <= kMostChunks &&
                         layout.zero == best->plan.layout.zero))
      continue;
    if (!hasFit || bound.getLeastSeconds(layout) < best->getSeconds())
      tryLayout(layout, best);
  }
}

/// On the mesh with the least bound, and on a few others if those are measured.
std::optional<Candidate> BestFirst::Explainer::tryFamily(const Family &family) {
  constexpr int64_t kMostMeshes = 2;
  std::multimap<double, Layout> meshes;
  for (const Layout &mesh : search.space.listMeshes(family))
    if (search.space.accepts(mesh))
      meshes.emplace(search.getBound(family, mesh), mesh);
  std::optional<Candidate> best;
  int64_t tried = 0;
  for (const auto &[bound, mesh] : meshes) {
    if (tried == kMostMeshes ||
        (best && best->fits(request) && bound >= best->getSeconds()))
      break;
    if (!measurements.hasModel(mesh) && (tried > 0 || !mayMeasure()))
      continue;
    ++tried;
    if (std::vector<Layout> splits = search.space.listSplits(mesh);
        !splits.empty())
      tryMesh(family, splits.front(), best);
  }
  return best;
}

//===----------------------------------------------------------------------===//
// Which layouts
//===----------------------------------------------------------------------===//

void BestFirst::Explainer::addNearest() {
  std::ranges::stable_sort(search.finalists, {}, &Candidate::getSeconds);
  for (const Candidate &finalist : search.finalists)
    if (found.size() < kNearest && !hasRanks(finalist.plan.layout))
      add(finalist);

  // The queue has the layouts that were estimated, by their bounds.
  constexpr size_t kTries = 4;
  llvm::MapVector<size_t, SmallVector<const Entry *>> families;
  for (const Entry &entry : llvm::make_second_range(search.queue))
    if (entry.known >= Known::Schedule && !hasRanks(*entry.layout))
      families[entry.family].push_back(&entry);
  for (const auto &[family, entries] :
       families.getArrayRef().take_front(kNearest - found.size())) {
    std::optional<Candidate> best;
    for (const Entry *entry : entries)
      if (entry->known >= Known::Placements &&
          (!best || entry->candidate->getSeconds() < best->getSeconds()))
        best = *entry->candidate;
    for (const Entry *entry : ArrayRef(entries).take_front(kTries))
      if (entry->known < Known::Placements)
        tryLayout(*entry->layout, best);
    add(std::move(best));
  }
}

/// The sizes of the axes other than `dp`, the most familiar first: the usual
/// recipes, and then the winner with one axis doubled or halved.
static SmallVector<AxisSizes> listGuesses(const Cluster &cluster,
                                          MeshAttr won) {
  int64_t node = std::min(cluster.devicesPerNode, cluster.devices);
  int64_t stages = std::max<int64_t>(won.getPp(), 4);
  SmallVector<AxisSizes> guesses{
      {},
      {{Axis::Tensor, node}, {Axis::Pipeline, stages}},
      {{Axis::Tensor, node}},
      {{Axis::Pipeline, stages}}};
  AxisSizes sizes = won.getSizes();
  for (Axis axis : {Axis::Pipeline, Axis::Tensor, Axis::Expert, Axis::Context,
                    Axis::Depth, Axis::Height, Axis::Width})
    for (int64_t size : {2 * sizes[axis], sizes[axis] / 2})
      if (size > 0)
        guesses.emplace_back(sizes)[axis] = size;
  return guesses;
}

/// Of those that the pins, the model and the cluster allow.
static const Family &findNearestFamily(ArrayRef<Family> families,
                                       const AxisSizes &guess) {
  SmallVector<Axis> axes =
      listAxes((kStageAxes | axisBit(Axis::Pipeline)) & ~axisBit(Axis::Data));
  auto getDistance = [&](const Family &family) {
    double distance = 0;
    for (Axis axis : axes)
      distance += std::abs(
          std::log2(double(family.grid.sizes[axis]) / double(guess[axis])));
    return std::pair(distance, !family.sequenceParallel);
  };
  return *std::ranges::min_element(families, {}, getDistance);
}

void BestFirst::Explainer::addGuesses() {
  llvm::SmallPtrSet<const Family *, kMostFamilies> tried;
  for (const AxisSizes &guess :
       listGuesses(request.cluster, winner.plan.layout.mesh)) {
    if (std::max<size_t>(tried.size(), found.size()) >= kMostFamilies)
      return;
    const Family &family = findNearestFamily(search.space.families, guess);
    if (!hasRanks(family.getLayout(search.space.problem.getModel())) &&
        tried.insert(&family).second)
      add(tryFamily(family));
  }
}

void BestFirst::Explainer::addVariations() {
  const Layout &won = winner.plan.layout;
  for (const Layout &layout : search.space.listSchedules(won)) {
    bool hasWinnersPipeline =
        layout.schedule == won.schedule && layout.chunks == won.chunks;
    bool isUsual =
        layout.zero == won.zero
            ? !hasWinnersPipeline && layout.schedule == Schedule::OneFOneB
            : hasWinnersPipeline && (layout.zero == 1 || layout.zero == 3);
    std::optional<Candidate> best;
    if (isUsual)
      tryLayout(layout, best);
    add(std::move(best));
  }
}

void BestFirst::Explainer::addTemptations() {
  Pins plain = measurements.pins;
  plain.remat = plain.remat.value_or(Remat::None);
  plain.swap = plain.swap.value_or(false);
  plain.offload = plain.offload.value_or(Offload::None);
  llvm::SaveAndRestore restore(measurements.pins, plain);

  std::vector<Layout> layouts{winner.plan.layout};
  for (const Candidate &other : found)
    if (other.fits(request))
      layouts.push_back(other.plan.layout);
  for (const Layout &layout : layouts) {
    Placer placer(measurements, layout, search.space.pinnedCuts);
    std::optional<Candidate> fastest = placer.placeFastest();
    if (!fastest || fastest->fits(request) ||
        fastest->getSeconds() >= winner.getSeconds())
      continue;
    // It is what planning with its pins would give.
    std::optional<Candidate> leanest =
        placer.placeLeanest(Memory::Device, request.getLimits().host);
    if (leanest && !leanest->fits(request) &&
        (&layout == &layouts.front() ||
         leanest->getSeconds() < winner.getSeconds()))
      add(std::move(leanest));
  }
}

void BestFirst::Explainer::sort() {
  // As reports do, take estimates to be off by as much as the winner's is.
  double scale = winner.getSeconds() / winner.estimate.time.getTotal();
  std::ranges::stable_sort(found, {}, [&](const Candidate &other) {
    return std::pair(!other.fits(request),
                     other.getSeconds() * (other.simulation ? 1 : scale));
  });
}

static int64_t countOps(const Candidate &candidate) {
  int64_t ops = 0;
  candidate.compiled.getProgram()->walk([&](Operation *) { ++ops; });
  return ops;
}

// A simulation takes a compilation, whose cost follows the size of the program.
void BestFirst::Explainer::simulateNearest() {
  // These many ops compile in about a tenth of the time that the search took.
  constexpr int64_t kLeastOps = 2000, kOpsPerEffort = 250;
  int64_t opsLeft = std::max(kLeastOps, kOpsPerEffort * search.getEffort());
  int64_t usualOps = countOps(winner);
  const Problem &problem = search.space.problem;
  // One that cannot be compiled keeps its estimate, and is no error of the
  // plan.
  ScopedDiagnosticHandler silence(problem.getContext(),
                                  [](Diagnostic &) { return success(); });
  auto simulate = [&](Candidate &other) {
    if (other.simulation || !other.fits(request))
      return;
    Candidate exact = other;
    opsLeft -= succeeded(allocate(problem, exact)) ? countOps(exact) : opsLeft;
    // Where it just fails to fit, a search would place it again.
    if (exact.simulation && exact.fits(request))
      other = std::move(exact);
  };
  if (found.empty() || opsLeft < usualOps)
    return;
  for (Candidate &other : MutableArrayRef(found).take_front(kNearest))
    if (opsLeft >= usualOps)
      simulate(other);
  // Another may have come to the front.
  sort();
  simulate(found.front());
}

std::vector<Candidate> BestFirst::findRunnersUp(const Candidate &winner) {
  Explainer explainer(*this, winner);
  explainer.addNearest();
  explainer.addGuesses();
  explainer.addVariations();
  explainer.addTemptations();
  explainer.sort();
  explainer.simulateNearest();
  explainer.sort();
  return std::move(explainer.found);
}
