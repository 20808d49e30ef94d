//===- BestFirst.h - The queue of what may still win ------------*- C++ -*-===//
//
// Families, meshes and layouts wait in one queue, each under a lower bound on
// its time. The first is worked out one step further, which raises its bound,
// until none is left that can beat the best plan that was simulated.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_PLAN_SEARCH_BESTFIRST_H
#define OSLO_PASSES_PLAN_SEARCH_BESTFIRST_H

#include "passes/plan/search/Bounds.h"
#include "passes/plan/search/Placer.h"

namespace oslo {

class BestFirst {
public:
  BestFirst(Measurements &measurements, SearchSpace &space);

  /// Allocated and simulated. Empty if no plan that is estimated to fit does.
  mlir::FailureOr<std::optional<Candidate>> findWinner();
  /// Plans that explain the winner: its nearest rivals, those that people would
  /// try, and some that do not fit. Those that fit come first, the fastest
  /// first.
  std::vector<Candidate> findRunnersUp(const Candidate &winner);

  /// How many layouts were given a bound of their own.
  int64_t layouts = 0;

private:
  /// What an entry's bound rests on.
  enum class Known : uint8_t {
    /// It stands for all layouts of its family, or of its mesh.
    Family,
    Mesh,
    /// The measured work, spread evenly.
    Work,
    Schedule,
    Budget,
    /// A plan that is estimated to fit.
    Placements,
    /// That plan with better cuts, if any were found.
    Polish,
  };

  struct Entry {
    size_t family = 0;
    Known known = Known::Family;
    double seconds = 0;
    std::unique_ptr<Layout> layout = nullptr;
    std::unique_ptr<Candidate> candidate = nullptr;
    std::shared_ptr<const MeshBound> bound = nullptr;
    /// Whether it fits with nothing spent on memory.
    bool isFastest = false;
  };

  void push(Entry entry);
  Entry pop() { return std::move(queue.extract(queue.begin()).mapped()); }

  /// Each works its entry out one step further, and queues what comes of it.
  void advance(Entry entry, double toBeat);
  void openFamily(Entry entry);
  /// The least of the bounds of `mesh`. Pipelines are played until it is above
  /// `enough`.
  double getBound(const Family &family, const Layout &mesh, double enough = 0);
  void openMesh(Entry entry);
  void place(Entry entry, Placer &placer, double toBeat);
  void improve(Entry entry, Placer &placer);
  /// Whether the layout of `entry` may be worked out further.
  bool takeStep(const Entry &entry);
  void notePlaced(Entry &entry);
  /// What `candidate` may come to with other cuts.
  double getPolishedSeconds(const Candidate &candidate) const;

  bool mayWin(const Entry &entry, double toBeat) const;

  /// The short searches for runners-up, which are in RunnersUp.cpp.
  class Explainer;

  /// In the time that it takes to measure one layout.
  int64_t getEffort() const;
  /// Whether nothing new is measured any more.
  bool isSpent() const { return hasHope && getEffort() >= mostEffort; }

  Measurements &measurements;
  const Request &request;
  SearchSpace &space;
  Probes probes;
  std::multimap<double, Entry> queue;
  /// Of the fastest plans placed so far: by family, and of all.
  std::vector<double> fastest;
  double fastestOfAll = INFINITY;
  /// Those that were simulated and fit.
  std::vector<Candidate> finalists;
  /// The profiles whose ways to save memory have been measured.
  llvm::DenseSet<const Profile *> withFronts;
  int64_t mostEffort;
  /// How many more plans are polished in the hope that they may then win.
  int64_t polishesLeft;
  /// How many more profiles get fronts once the effort is spent. That may all
  /// have gone into meshes, before the best of them had to save any memory.
  int64_t lateFrontsLeft;
  /// Whether some layout is known to be estimated to fit.
  bool hasHope = false;
  /// Until then, the layouts that were found not to.
  int64_t misses = 0;
  /// How many layouts have gone on from each state since a plan was placed.
  std::map<Known, int64_t> steps;
  /// The same by family, since those ran out.
  std::map<std::pair<size_t, Known>, int64_t> ownSteps;
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_SEARCH_BESTFIRST_H
