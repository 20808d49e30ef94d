//===- Resharder.h - Turns any layout into any other ------------*- C++ -*-===//

#ifndef OSLO_PASSES_PARTITION_RESHARDER_H
#define OSLO_PASSES_PARTITION_RESHARDER_H

#include "dialects/oslo/TensorBuilder.h"

namespace oslo {

/// One rank's part of a tensor.
struct Shard {
  mlir::Value local;
  LayoutAttr layout;
};

/// Builds the ops that depend on where a rank is in the mesh.
class Resharder {
public:
  /// With `ghostBatches`, each micro-batch takes its own part of a sum or
  /// maximum for the whole, and all that it computes is its part of a later
  /// sum.
  Resharder(TensorBuilder &b, MeshAttr mesh, bool ghostBatches = false)
      : b(b), mesh(mesh),
        ghostAxes(ghostBatches ? axisBit(Axis::Microbatch) : 0) {}

  /// Fails if micro-batches would have to exchange values, since they do not
  /// exist at the same time.
  mlir::FailureOr<mlir::Value>
  reshard(Shard from, llvm::ArrayRef<int64_t> globalShape, LayoutAttr to);

  /// Adds `sign` times the start of this rank's shard of `extent`.
  mlir::Value shift(mlir::Value positions, int64_t extent, AxisSet axes,
                    int sign);

  bool isPadded(int64_t extent, AxisSet axes) const {
    return mesh.getShardExtent(extent, axes) * mesh.getSize(axes) != extent;
  }

  /// Sets the padding along `dim` to `fill`: by a select, as it may hold NaN.
  mlir::Value fillPadding(mlir::Value local, int64_t dim, int64_t extent,
                          AxisSet axes, double fill);

  /// Zero on all ranks but the first along `axes`, so that a sum over them
  /// counts a replicated value once.
  mlir::Value keepOnFirstRank(mlir::Value local, AxisSet axes);

  /// This rank's row-major index over `axes`, which is not empty.
  Scalar getShardIndex(ScalarBuilder &s, AxisSet axes) const;

  /// The global position of each element of this rank's shard of `extent`.
  mlir::Value getShardPositions(int64_t extent, AxisSet axes);

  /// The `i`th rank along `axes` gets `local` of the rank `sources[i]`.
  mlir::Value permute(mlir::Value local, AxisSet axes,
                      llvm::ArrayRef<int64_t> sources);
  /// Each rank gets `local` of the one `distance` after it, around the ring.
  mlir::Value rotate(mlir::Value local, AxisSet axes, int64_t distance);

  /// Cuts dimension `cut` among the ranks along `axes`, which must divide it,
  /// and joins their parts of dimension `joined`. `marks` and `filled` are
  /// those of the `oslo.collective`, whose first dimension is the ranks.
  mlir::Value allToAll(mlir::Value local, AxisSet axes, int64_t cut,
                       int64_t joined, mlir::ValueRange marks = {},
                       double filled = 1);

  /// An all-reduce, an all-gather or a reduce-scatter.
  mlir::Value buildCollective(Collective kind, mlir::Value input, AxisSet axes,
                              int64_t dim = 0,
                              Reduction reduction = Reduction::Sum);

private:
  TensorBuilder &b;
  MeshAttr mesh;
  AxisSet ghostAxes;
};

} // namespace oslo

#endif // OSLO_PASSES_PARTITION_RESHARDER_H
