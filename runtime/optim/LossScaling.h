//===- LossScaling.h - Keeping f16 gradients in range -----------*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIM_LOSSSCALING_H
#define OSLO_RUNTIME_OPTIM_LOSSSCALING_H

#include "runtime/checkpoint/Entries.h"

#include <cmath>
#include <limits>

namespace oslo::runtime {

/// Follows torch.amp.GradScaler. Every rank sees the same gradient norm, so all
/// of them keep the same state without a word between them.
struct LossScaling {
  /// A gradient that overflows even at this scale is itself beyond f16.
  static constexpr float kLeastScale = 1;

  /// Absent if the program does not scale its loss.
  std::optional<float> scale;
  /// In a row, since the scale last changed.
  int64_t goodSteps = 0;
  /// In the whole run. The optimizer does not count them.
  int64_t skippedSteps = 0;

  /// Whether an overflow can be met with a smaller scale.
  bool canBackOff() const { return scale && *scale / 2 >= kLeastScale; }

  void update(bool overflowed, int64_t growthInterval) {
    if (!scale)
      return;
    if (overflowed) {
      *scale /= 2;
      goodSteps = 0;
      ++skippedSteps;
    } else if (++goodSteps >= growthInterval) {
      if (std::isfinite(*scale * 2))
        *scale *= 2;
      goodSteps = 0;
    }
  }

  void save(Entries &entries) const {
    if (scale) {
      entries.put("loss_scale", *scale);
      entries.put("good_steps", goodSteps);
    }
    // Adam's count needs it even if the run goes on in another type.
    entries.put("skipped_steps", skippedSteps);
  }

  /// A stored scale replaces this one, if there is one.
  void restore(const Entries &entries) {
    constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
    skippedSteps = entries.get<int64_t>("skipped_steps", 0, kMost).value_or(0);
    if (!scale)
      return;
    scale =
        entries
            .get("loss_scale", kLeastScale, std::numeric_limits<float>::max())
            .value_or(*scale);
    goodSteps = entries.get<int64_t>("good_steps", 0, kMost).value_or(0);
  }
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIM_LOSSSCALING_H
