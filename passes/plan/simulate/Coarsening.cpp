//===- Coarsening.cpp - A timeline cut down to size -----------------------===//

#include "passes/plan/simulate/Coarsening.h"

#include "llvm/ADT/DenseMap.h"

using namespace oslo;
using Body = Recording::Body;
using Ticks = decltype(Body::time);

namespace {
/// Copies the stages of one recording, and the bodies that they still need.
class Coarsener {
public:
  Coarsener(const Recording &exact, Recording &coarse)
      : exact(exact), coarse(coarse) {
    for (const Activity &activity : exact.activities)
      coarse.add(activity);
  }

  void addStage(Body stage, double folded, double tolerance);

private:
  void copyBody(Slice &slice);
  Slice makeFold(llvm::ArrayRef<Slice> parts);
  void shareBodies(llvm::ArrayRef<Slice *> tasks, double tolerance);

  const Recording &exact;
  Recording &coarse;
  llvm::DenseMap<unsigned, unsigned> copies;
};
} // namespace

static void addTicks(Ticks &total, const Ticks &other) {
  for (auto [own, ticks] : llvm::zip_equal(total, other))
    own += ticks;
}

void Coarsener::copyBody(Slice &slice) {
  if (!slice.body)
    return;
  if (!copies.contains(*slice.body)) {
    Body body = *exact.bodies[*slice.body];
    for (Slice &part : body.parts)
      copyBody(part);
    copies[*slice.body] = coarse.add(std::move(body));
  }
  slice.body = copies.at(*slice.body);
}

Slice Coarsener::makeFold(llvm::ArrayRef<Slice> parts) {
  Activity fold{Activity::Fold};
  Body body;
  int64_t length = 0;
  for (const Slice &part : parts) {
    const Activity &activity = exact.activities[part.activity];
    fold.index += activity.kind == Activity::Task;
    length += part.ticks;
    if (part.body)
      addTicks(body.time, exact.bodies[*part.body]->time);
    else
      body.time[std::ranges::find(kTimeTerms, activity.cause, &TimeTerm::key) -
                kTimeTerms.begin()] += part.ticks;
  }
  return {coarse.add(fold), parts.front().start, length,
          coarse.add(std::move(body))};
}

/// The first task of each group lends its body to the others.
void Coarsener::shareBodies(llvm::ArrayRef<Slice *> tasks, double tolerance) {
  auto getTime = [&](const Slice *task) -> const Ticks & {
    return exact.bodies[*task->body]->time;
  };
  std::vector<std::vector<Slice *>> groups;
  for (Slice *task : tasks) {
    auto isNear = [&](int64_t a, int64_t b) {
      return double(std::abs(a - b)) <= tolerance * double(task->ticks);
    };
    auto group = llvm::find_if(groups, [&](const std::vector<Slice *> &group) {
      return std::ranges::equal(getTime(group.front()), getTime(task), isNear);
    });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(task);
  }
  for (const std::vector<Slice *> &group : groups) {
    Body body = *exact.bodies[*group.front()->body];
    for (Slice &part : body.parts)
      copyBody(part);
    for (const Slice *task : llvm::drop_begin(group))
      addTicks(body.time, getTime(task));
    for (int64_t &ticks : body.time)
      ticks = std::llround(double(ticks) / double(group.size()));
    unsigned shared = coarse.add(std::move(body));
    for (Slice *task : group)
      task->body = shared;
  }
}

static int64_t getEnd(const Slice &slice) { return slice.start + slice.ticks; }

void Coarsener::addStage(Body stage, double folded, double tolerance) {
  double length = stage.parts.empty() ? 0 : double(getEnd(stage.parts.back()));
  auto isFolded = [&](const Slice &slice) {
    return double(slice.start) > length * (1 - folded) / 2 &&
           double(getEnd(slice)) < length * (1 + folded) / 2;
  };
  auto first = llvm::find_if(stage.parts, isFolded);
  auto last = std::find_if_not(first, stage.parts.end(), isFolded);
  if (first != last) {
    Slice fold = makeFold({&*first, size_t(last - first)});
    stage.parts.insert(stage.parts.erase(first, last), fold);
    std::erase_if(stage.traffic, [&](const Slice &slice) {
      return slice.start >= fold.start && slice.start < getEnd(fold);
    });
  }

  std::map<unsigned, std::vector<Slice *>> tasksOfActivity;
  for (Slice &part : stage.parts) {
    Activity::Kind kind = coarse.activities[part.activity].kind;
    if (kind == Activity::Task && tolerance > 0)
      tasksOfActivity[part.activity].push_back(&part);
    else if (kind != Activity::Fold)
      copyBody(part);
  }
  for (const auto &[activity, tasks] : tasksOfActivity)
    shareBodies(tasks, tolerance);
  coarse.stages.push_back(std::move(stage));
}

static size_t countSlices(const Body &body) {
  // Its times take the room of about two.
  return 2 + body.parts.size() + body.traffic.size();
}

CoarseRecording oslo::coarsen(const Recording &exact, size_t slices) {
  constexpr double kMostFolded = 0.999;
  constexpr double kMostTolerance = 0.5;
  double folded = 0;
  double tolerance = 0;
  while (true) {
    CoarseRecording coarse{{}, folded, tolerance};
    Coarsener coarsener(exact, coarse.recording);
    for (const Body &stage : exact.stages)
      coarsener.addStage(stage, folded, tolerance);

    size_t outer = 0;
    size_t inner = 0;
    for (const Body &stage : coarse.recording.stages)
      outer += countSlices(stage);
    for (const Body *body : coarse.recording.bodies)
      inner += countSlices(*body);
    if (outer + inner <= slices)
      return coarse;
    // Which task runs when says more than what happens inside each.
    if (outer > slices * 3 / 4 && folded < kMostFolded)
      folded = 1 - (1 - folded) * double(slices) / 2 / double(outer);
    else if (tolerance < kMostTolerance)
      tolerance = std::max(1e-3, 10 * tolerance);
    else
      return coarse;
  }
}
