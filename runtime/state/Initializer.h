//===- Initializer.h - Weights drawn from the seed --------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_STATE_INITIALIZER_H
#define OSLO_RUNTIME_STATE_INITIALIZER_H

#include "runtime/program/Program.h"

#include <span>

namespace oslo::runtime {

/// An element depends on the seed, the parameter's name and its global index
/// alone, so every layout starts from the same model.
class Initializer {
public:
  Initializer(const program::Parameter &parameter, uint64_t seed);

  /// Writes consecutive elements, from global index `first` on.
  void operator()(int64_t first, std::span<float> values) const;

private:
  void draw(int64_t first, std::span<float> values) const;

  uint64_t key;
  float mean, deviation;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_STATE_INITIALIZER_H
