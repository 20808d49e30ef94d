//===- Factors.h - The factors that reshapes reveal -------------*- C++ -*-===//
//
// A model that views [batch, tokens, 768] as 12 heads of 64 shows that the 768
// has two factors, and so has every dimension that runs along with it, back to
// the weight. With all factors spelled out, the reshape has nothing left to do.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_SIMPLIFY_FACTORS_H
#define OSLO_PASSES_SIMPLIFY_FACTORS_H

#include "dialects/oslo/OsloOps.h"

#include "llvm/ADT/IntEqClasses.h"

namespace oslo {

/// Dimensions that share an index in some op have the same factors.
class Factors {
public:
  explicit Factors(ModelOp model);

  /// Major first, and each above 1.
  llvm::SmallVector<int64_t> get(mlir::Value value, int64_t dim) const {
    return get(value, dim, dim + 1);
  }
  /// Those of dimensions [`first`, `end`), or of all, one after another.
  llvm::SmallVector<int64_t> get(mlir::Value value, int64_t first,
                                 int64_t end) const;
  llvm::SmallVector<int64_t> get(mlir::Value value) const {
    return get(value, 0, getTensorType(value).getRank());
  }

private:
  struct Class {
    /// The strides at which one factor ends and the next begins. They rise,
    /// and each divides the next.
    llvm::SmallVector<int64_t, 2> cuts;
    /// Some op wants it as one dimension.
    bool isWhole = false;
  };

  unsigned getClass(mlir::Value value, int64_t dim) const {
    return ids[firstIds.at(value) + dim];
  }
  void join(mlir::Operation *op);
  void keepWhole(mlir::Operation *op);
  bool cut(mlir::Value value, int64_t dim, int64_t stride);
  bool cutLike(mlir::Value target, mlir::Value source);
  bool cutParts(SliceOp slice);
  void limitRank(mlir::Value value);

  llvm::DenseMap<mlir::Value, unsigned> firstIds;
  llvm::IntEqClasses ids;
  llvm::SmallVector<Class> classes;
};

} // namespace oslo

#endif // OSLO_PASSES_SIMPLIFY_FACTORS_H
