//===- Streak.h - How long a metric has not improved ------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CONTROL_STREAK_H
#define OSLO_RUNTIME_CONTROL_STREAK_H

#include "runtime/checkpoint/Entries.h"

#include <cmath>

namespace oslo::runtime {

/// Of scores, where lower is better. NaN never is.
struct Streak {
  double best = INFINITY;
  /// The checks since the best.
  int64_t length = 0;

  /// Says whether `score` is below `bar`, and so the new best.
  bool check(double score, double bar) {
    length = score < bar ? 0 : length + 1;
    if (length == 0)
      best = score;
    return length == 0;
  }

  void save(Entries &entries, const std::string &name) const {
    entries.put(name + "_score", best);
    entries.put(name + "_checks", length);
  }
  void restore(const Entries &entries, const std::string &name) {
    best = entries.get<double>(name + "_score").value_or(INFINITY);
    length =
        entries.get<int64_t>(name + "_checks", 0, INT64_MAX / 2).value_or(0);
  }
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_CONTROL_STREAK_H
