//===- StageCuts.cpp - Where the pipeline's parts begin -------------------===//
//
// A part's time and memory only grow with its calls. So the least cost of the
// dearest part can be bisected, filling the parts greedily for each guess,
// which takes the logarithm of the layers where a table would take their
// square.
//
//===----------------------------------------------------------------------===//

#include "passes/plan/search/StageCuts.h"

#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <boost/graph/dag_shortest_paths.hpp>

#include <cmath>

using namespace llvm;
using namespace oslo;

size_t StageCutter::move(size_t place, int64_t steps) const {
  bool isAnyCall = places.size() > calls;
  size_t index =
      (isAnyCall ? place : lower_bound(places, place) - places.begin()) + steps;
  return index < places.size() ? places[index] : calls + 1;
}

Cuts StageCutter::fill(PartCost cost, double limit) const {
  int64_t parts = shape.getNumParts();
  Cuts cuts{0};
  for (int64_t part = 0; part < parts; ++part) {
    size_t begin = cuts.back();
    // Each later part needs a call of its own.
    size_t last = move(calls, part + 1 - parts);
    if (const size_t *next = upper_bound(pinned, begin); next != pinned.end())
      last = std::min(last, *next);
    if (part + 1 == parts && last < calls)
      return {};
    ArrayRef<size_t> ends(
        lower_bound(places, part + 1 == parts ? last : begin + 1),
        upper_bound(places, last));
    const size_t *beyond = partition_point(ends, [&](size_t end) {
      return cost(part, {begin, end}, limit) < limit;
    });
    if (beyond == ends.begin())
      return {};
    cuts.push_back(*std::prev(beyond));
  }
  return cuts;
}

Cuts StageCutter::balance(PartCost cost, double low, double high) const {
  constexpr double kPrecision = 1e-3;
  Cuts best;
  for (double guess = high;; guess = (low + high) / 2) {
    if (Cuts cuts = fill(cost, guess); !cuts.empty()) {
      best = std::move(cuts);
      high = 0;
      for (int64_t part = 0; part < shape.getNumParts(); ++part)
        high = std::max(high, cost(part, getSpan(best, part), guess));
    } else {
      low = guess;
    }
    if (best.empty() || high - low <= kPrecision * high)
      return best;
  }
}

bool StageCutter::allows(const Cuts &cuts) const {
  return std::ranges::adjacent_find(cuts, std::greater_equal()) == cuts.end() &&
         std::ranges::includes(cuts, pinned) &&
         std::ranges::includes(places, cuts);
}

// A shortest path: a node is a place for a cut, and an arc the part between
// two.
Cuts StageCutter::findCheapestNear(const Cuts &cuts,
                                   function_ref<double(Span)> cost) const {
  constexpr size_t kReach = 2, kPlaces = 2 * kReach + 1;
  auto getCall = [&](size_t node) {
    return move(cuts[node / kPlaces], int64_t(node % kPlaces - kReach));
  };
  size_t source = kReach, sink = (cuts.size() - 1) * kPlaces + kReach;
  std::vector<std::pair<size_t, size_t>> arcs;
  std::vector<double> costs;
  for (size_t from = source; from < sink - kReach; ++from) {
    size_t next = (from / kPlaces + 1) * kPlaces;
    for (size_t to = next; to < next + kPlaces; ++to) {
      Span span{getCall(from), getCall(to)};
      const size_t *pin = upper_bound(pinned, span.begin);
      if (span.begin >= span.end || span.end > calls ||
          (pin != pinned.end() && *pin < span.end))
        continue;
      arcs.emplace_back(from, to);
      costs.push_back(cost(span));
    }
  }

  size_t nodes = cuts.size() * kPlaces;
  boost::compressed_sparse_row_graph<boost::directedS> graph(
      boost::edges_are_sorted, arcs.begin(), arcs.end(), nodes);
  std::vector<size_t> previous(nodes);
  std::vector<double> distances(nodes);
  std::vector<boost::default_color_type> colors(nodes);
  boost::dag_shortest_paths(graph, source, distances.data(),
                            boost::make_iterator_property_map(
                                costs.begin(), get(boost::edge_index, graph)),
                            colors.data(), previous.data(),
                            boost::default_dijkstra_visitor(), std::less<>(),
                            std::plus<>(), double(INFINITY), 0.0);
  if (!std::isfinite(distances[sink]))
    return cuts;
  Cuts cheapest(cuts.size());
  for (size_t node = sink; node != source; node = previous[node])
    cheapest[node / kPlaces] = getCall(node);
  return cheapest;
}

void StageCutter::minimizeSum(Cuts &cuts,
                              function_ref<double(Span)> cost) const {
  constexpr double kRounding = 1e-9;
  for (double before = INFINITY;;) {
    cuts = findCheapestNear(cuts, cost);
    double sum = 0;
    for (int64_t part = 0; part < shape.getNumParts(); ++part)
      sum += cost(getSpan(cuts, part));
    if (!(sum < std::exchange(before, sum) * (1 - kRounding)))
      return;
  }
}

/// What counts, and what breaks ties.
static std::pair<double, double> score(ArrayRef<double> stages,
                                       double weightOfOthers) {
  double most = 0;
  double sum = 0;
  double squares = 0;
  for (double cost : stages) {
    most = std::max(most, cost);
    sum += cost;
    squares += cost * cost;
  }
  return {most + weightOfOthers * (sum - most), squares};
}

// Greedy filling loads the early stages, which have the least memory to spare.
void StageCutter::refine(Cuts &cuts, StageCost cost,
                         double weightOfOthers) const {
  constexpr double kRounding = 1e-9;
  std::vector<double> stages;
  for (int64_t stage = 0; stage < shape.stages; ++stage)
    stages.push_back(cost(stage, getChunks(shape, cuts, stage)));
  std::pair best = score(stages, weightOfOthers);

  auto tryMove = [&](int64_t part, size_t to) {
    int64_t left = shape.getStage(part - 1);
    int64_t right = shape.getStage(part);
    if (to <= cuts[part - 1] || to >= cuts[part + 1] || left == right ||
        binary_search(pinned, cuts[part]))
      return false;
    std::tuple old(cuts[part], stages[left], stages[right]);
    cuts[part] = to;
    for (int64_t stage : {left, right})
      stages[stage] = cost(stage, getChunks(shape, cuts, stage));
    std::pair found = score(stages, weightOfOthers);
    bool evens = found.second < best.second * (1 - kRounding);
    if (found.first < best.first * (evens ? 1 + kRounding : 1 - kRounding)) {
      best = {std::min(best.first, found.first), found.second};
      return true;
    }
    std::tie(cuts[part], stages[left], stages[right]) = old;
    return false;
  };
  for (bool moved = true; moved;) {
    moved = false;
    for (int64_t part = shape.getNumParts() - 1; part > 0; --part)
      moved |= tryMove(part, move(cuts[part], -1)) ||
               tryMove(part, move(cuts[part], 1));
  }
}
