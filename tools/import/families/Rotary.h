//===- Rotary.h - Rotary position embeddings --------------------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_FAMILIES_ROTARY_H
#define OSLO_TOOLS_IMPORT_FAMILIES_ROTARY_H

#include "dialects/oslo/TensorBuilder.h"
#include "tools/import/Config.h"

#include <functional>

namespace oslo {

/// Element `i` of a head and element `i + depth / 2` form a pair, which turns
/// by the position times the pair's frequency.
struct RotaryConfig {
  /// Takes the spellings of transformers 4 and 5.
  static RotaryConfig read(Config &config, int64_t depth, int64_t maxPositions,
                           int64_t sequence, double usualTheta);

  int64_t depth;
  /// The frequency of pair `i` is theta ^ (-2 i / depth) before scaling.
  double theta;
  /// Scaling divides frequencies by this.
  double factor = 1;
  /// How much of a pair's frequency escapes scaling, before it is clamped to
  /// [0, 1]. None does if this is empty.
  std::function<Scalar(Scalar pair, Scalar frequency)> getUnscaledShare = {};
  /// Multiplies sines and cosines.
  double amplitude = 1;
  /// Whether a sequence may be longer than `maxPositions`.
  bool stretches = false;
};

class RotaryTables {
public:
  /// `positions` is [sequence] or [batch, sequence].
  RotaryTables(TensorBuilder &b, const RotaryConfig &config,
               mlir::Value positions);

  /// `heads` is [batch, sequence, ..., depth].
  mlir::Value rotate(TensorBuilder &b, mlir::Value heads) const;

private:
  /// depth / 2 for each position, in f32.
  mlir::Value cosines, sines;
};

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_FAMILIES_ROTARY_H
