//===- MinCut.h - Minimum cut of a small graph ------------------*- C++ -*-===//

#ifndef OSLO_PASSES_MEMORY_MINCUT_H
#define OSLO_PASSES_MEMORY_MINCUT_H

#include <cstddef>
#include <cstdint>
#include <vector>

namespace oslo {

struct CutEdge {
  static constexpr size_t kSource = 0, kSink = 1;
  /// For an edge that must not be cut.
  static constexpr int64_t kInfinite = int64_t{1} << 52;

  size_t from = 0, to = 0;
  int64_t cost = 0;
};

/// Tells for each node whether it is on the sink's side of the cheapest cut.
std::vector<bool> findMinCut(size_t nodes, const std::vector<CutEdge> &edges);

} // namespace oslo

#endif // OSLO_PASSES_MEMORY_MINCUT_H
