//===- TimeCuts.cpp - Cuts by the time of calls alone ---------------------===//

#include "passes/plan/search/TimeCuts.h"

#include <numeric>

using namespace mlir;
using namespace oslo;

TimeCutter::TimeCutter(PipelineShape shape, const Footprint &footprint,
                       ArrayRef<double> callSeconds, ArrayRef<size_t> places,
                       ArrayRef<size_t> pinned)
    : StageCutter(shape, places, pinned), footprint(footprint),
      secondsBefore(calls + 1) {
  std::partial_sum(callSeconds.begin(), callSeconds.end(),
                   secondsBefore.begin() + 1);
}

double TimeCutter::getSeconds(ArrayRef<Span> chunks) const {
  double seconds = 0;
  for (Span span : chunks)
    seconds += secondsBefore[span.end] - secondsBefore[span.begin];
  return seconds;
}

Cuts TimeCutter::cutBySlowestPart() const {
  double total = secondsBefore.back();
  return balance([&](int64_t, Span span, double) { return getSeconds(span); },
                 total / double(shape.getNumParts()), 2 * total);
}

Cuts TimeCutter::cutEvenly() const {
  // Of equal cuts, those between layers win: they allow a replay.
  constexpr double kInsideLayer = 1.001;
  size_t parts = shape.getNumParts();
  Cuts cuts{0};
  for (size_t part = 1; part < parts; ++part) {
    double share = secondsBefore.back() * double(part) / double(parts);
    cuts.push_back(std::clamp<size_t>(llvm::lower_bound(secondsBefore, share) -
                                          secondsBefore.begin(),
                                      cuts.back() + 1, calls - (parts - part)));
  }
  cuts.push_back(calls);
  if (!allows(cuts) && (cuts = cutBySlowestPart()).empty())
    return cuts;
  minimizeSum(cuts, [&](Span span) {
    double share = getSeconds(span) / secondsBefore.back();
    return share * share *
           (footprint.continuesLayer(span.end) ? kInsideLayer : 1);
  });
  return cuts;
}

Cuts TimeCutter::levelStages(Cuts cuts) const {
  if (!cuts.empty())
    refine(
        cuts,
        [&](int64_t, ArrayRef<Span> chunks) { return getSeconds(chunks); },
        getWeightOfOthers());
  return cuts;
}

// With several chunks, uneven parts leave bubbles even where stages are level.
SmallVector<Cuts, 2> TimeCutter::listCuts() const {
  if (shape.chunks == 1)
    return {levelStages(cutBySlowestPart())};
  SmallVector<Cuts, 2> list{cutEvenly()};
  if (Cuts level = levelStages(list.front()); level != list.front())
    list.push_back(std::move(level));
  return list;
}
