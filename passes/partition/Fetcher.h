//===- Fetcher.h - Brings each rank the positions it needs ------*- C++ -*-===//

#ifndef OSLO_PASSES_PARTITION_FETCHER_H
#define OSLO_PASSES_PARTITION_FETCHER_H

#include "passes/partition/ShardBuilder.h"

namespace oslo {

/// Along one dimension of a tensor.
using Positions = std::vector<int32_t>;
/// In place of a position: the fill, or a value that nothing will read.
inline constexpr int32_t kFill = -1, kAny = -2;

Positions countFrom(int64_t first, int64_t count);

/// What the ranks need of one dimension. Rank `i` along `from` holds the
/// positions from `i` times its local extent on.
struct Fetch {
  int64_t dim = 0;
  /// The axes that split the source and the result: the same, or one is empty.
  AxisSet from = 0, to = 0;
  /// An equal number for each rank along `to`, one rank after the other.
  Positions positions;
  double fill = 0;
};

/// Works out when compiling who needs what of whom, and sends only that.
class Fetcher {
public:
  explicit Fetcher(ShardBuilder &builder)
      : builder(builder), b(builder.b), resharder(builder.resharder),
        mesh(builder.sharding.mesh) {}

  /// The same request is served only once.
  mlir::Value fetch(mlir::Value local, const Fetch &request);

  /// `fetched`, but `other` wherever its `request` had `kAny`.
  mlir::Value overlay(mlir::Value other, mlir::Value fetched,
                      const Fetch &request);

private:
  mlir::Value exchange(mlir::Value local, Fetch request);
  mlir::Value share(mlir::Value local, Fetch request);

  /// These take positions in a rank's own `pieces`, laid end to end.
  mlir::Value arrange(llvm::ArrayRef<mlir::Value> pieces, const Fetch &request);
  mlir::Value lookUp(llvm::ArrayRef<mlir::Value> pieces, const Fetch &request);

  mlir::Value getOwnRow(llvm::ArrayRef<int32_t> table, AxisSet axes);
  mlir::Value mask(mlir::Value local, mlir::Value row, const Fetch &request);

  ShardBuilder &builder;
  TensorBuilder &b;
  Resharder &resharder;
  MeshAttr mesh;
};

} // namespace oslo

#endif // OSLO_PASSES_PARTITION_FETCHER_H
