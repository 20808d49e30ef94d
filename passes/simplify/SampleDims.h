//===- SampleDims.h - Where the samples lie in each tensor ------*- C++ -*-===//

#ifndef OSLO_PASSES_SIMPLIFY_SAMPLEDIMS_H
#define OSLO_PASSES_SIMPLIFY_SAMPLEDIMS_H

#include "dialects/oslo/OsloOps.h"

namespace oslo {

/// A dimension that runs through the samples, `inner` positions for each. It
/// may do so several times over, as after a concat of two views of the batch.
struct SampleDim {
  int64_t dim = 0, inner = 1;
};

/// Follows the samples from the inputs. A tensor of pairs, such as the logits
/// of a contrastive loss, has them along two dimensions.
class SampleDims {
public:
  explicit SampleDims(ModelOp model);

  llvm::SmallVector<SampleDim> get(mlir::Value value) const {
    return dims.lookup(value);
  }
  /// Those that `use`'s op mixes: sums over, or normalizes along.
  llvm::SmallVector<SampleDim> getMixed(mlir::OpOperand &use) const;
  /// Whether `use`'s op reads across the samples in a way that no mask can hide
  /// a padded row from, as a roll along the batch does.
  bool seesPadding(mlir::OpOperand &use) const;

  void copy(mlir::Value from, mlir::Value to) {
    dims.try_emplace(to, get(from));
  }

private:
  std::optional<SampleDim> follow(mlir::OpOperand &use, SampleDim from) const;
  std::optional<SampleDim> followReshape(ReshapeOp op, SampleDim from) const;
  bool hasSampleOffsets(mlir::Value positions) const;

  int64_t batch;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<SampleDim>> dims;
};

} // namespace oslo

#endif // OSLO_PASSES_SIMPLIFY_SAMPLEDIMS_H
