//===- View.h - Transposes and broadcasts that are put off ------*- C++ -*-===//

#ifndef OSLO_PASSES_SIMPLIFY_VIEW_H
#define OSLO_PASSES_SIMPLIFY_VIEW_H

#include "passes/simplify/Expression.h"

namespace oslo {

/// The index of a batch of one. It is the only dimension of extent 1 that a
/// view's tensor has, and the first, so the planner still finds the samples.
inline constexpr char kOnlySample = 'z';

/// Stands for a tensor of `shape`, whose dimensions are 'a', 'b' and so on. The
/// real tensor has them in any order, and is broadcast along those it lacks.
struct View {
  Named tensor;
  llvm::SmallVector<int64_t> shape;
};

/// The indices of one op, and their extents.
class IndexSpace {
public:
  explicit IndexSpace(TensorBuilder &b) : b(b) {}

  /// A new index for each extent.
  std::string add(llvm::ArrayRef<int64_t> shape);
  /// Takes the indices of a tensor as they are.
  void add(const Named &tensor);
  int64_t &getExtent(char index) { return extents[index]; }
  llvm::SmallVector<int64_t> getShape(llvm::StringRef term) const;

  /// The tensor of a view whose dimensions are `indices`.
  static Named name(const View &view, llvm::StringRef indices);
  /// The reverse of `name`.
  View view(Named tensor, llvm::StringRef indices);

  /// Transposes and broadcasts `tensor` to `term`.
  mlir::Value arrange(const Named &tensor, llvm::StringRef term);

private:
  TensorBuilder &b;
  llvm::SmallDenseMap<char, int64_t, 16> extents{{kOnlySample, 1}};
  char next = 'a';
};

/// The indices of `term` that `among` has, or those that it lacks.
std::string keepIndices(llvm::StringRef term, llvm::StringRef among);
std::string dropIndices(llvm::StringRef term, llvm::StringRef among);

/// `order` with the indices of `other` that it lacks, each before its successor
/// in `other`. With `keepsFirst`, none goes to the front.
std::string mergeIndices(llvm::StringRef order, llvm::StringRef other,
                         bool keepsFirst = false);

/// A reshape that looks through the one before it.
mlir::Value reshapeOnce(TensorBuilder &b, mlir::Value input,
                        llvm::ArrayRef<int64_t> shape);

/// The same row-major elements in another shape. It moves no data unless
/// dimensions that merge lie apart in the tensor.
View regroup(TensorBuilder &b, const View &view, llvm::ArrayRef<int64_t> shape);

} // namespace oslo

#endif // OSLO_PASSES_SIMPLIFY_VIEW_H
