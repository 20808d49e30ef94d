//===- Candidates.h - The layouts that the pins allow -----------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_SEARCH_CANDIDATES_H
#define OSLO_PASSES_PLAN_SEARCH_CANDIDATES_H

#include "passes/plan/search/Grids.h"
#include "passes/plan/search/Microbatches.h"
#include "passes/plan/search/TensorSplits.h"

#include <map>

namespace oslo {

/// What each rank does, but for how its samples are cut and scheduled.
struct Family {
  Grid grid;
  bool sequenceParallel = false;
  ContextMode contextMode = ContextMode::Ring;

  /// By default, a rank takes its share of the batch at once.
  Layout getLayout(ModelOp model,
                   std::optional<int64_t> microbatch = std::nullopt) const;
};

/// The bytes of an element of the narrowest parameter.
inline int64_t getComputeWidth(const Problem &problem) {
  return problem.computeType
             ? problem.computeType.getIntOrFloatBitWidth() / CHAR_BIT
             : sizeof(float);
}

/// A tree, whose lower levels are listed only where they are asked for: the
/// families, their meshes, the splits of each, and its schedules.
class SearchSpace {
public:
  /// With at least one layout, or else why the pins allow none.
  static llvm::Expected<SearchSpace> create(const Problem &problem);

  /// For each micro-batch, the smallest first, and each order on the links.
  std::vector<Layout> listMeshes(const Family &family) const;
  bool accepts(const Layout &mesh) { return getRefusal(mesh).empty(); }
  int64_t getLeastMicrobatch(const Family &family) const;
  /// The fastest first. Empty if the model refuses `mesh`.
  std::vector<Layout> listSplits(const Layout &mesh);
  /// With each schedule, number of chunks and ZeRO level, the simplest first.
  std::vector<Layout> listSchedules(const Layout &mesh) const;

  const Problem &problem;
  std::vector<Family> families;
  /// The calls at which a part must begin, ascending.
  llvm::SmallVector<size_t> pinnedCuts;

private:
  explicit SearchSpace(const Problem &problem);

  /// Empty if the model can be sharded so.
  llvm::StringRef getRefusal(const Layout &mesh);
  llvm::Error checkAnyIsAccepted();
  llvm::Error keepForTrainer(const Trainer &trainer);

  /// Once it is set, only what it can run is listed.
  const Trainer *trainer = nullptr;
  MicrobatchRule rule;
  std::unique_ptr<SplitSearch> splits;
  std::map<std::tuple<AxisSizes, int64_t, bool, TensorMode>, std::string>
      refusals;
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_SEARCH_CANDIDATES_H
