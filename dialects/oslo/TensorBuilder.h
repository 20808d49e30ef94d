//===- TensorBuilder.h - Short ways to build ops ----------------*- C++ -*-===//

#ifndef OSLO_DIALECTS_OSLO_TENSORBUILDER_H
#define OSLO_DIALECTS_OSLO_TENSORBUILDER_H

#include "dialects/oslo/OsloOps.h"
#include "dialects/oslo/Scalar.h"

namespace oslo {

/// Builds primitives, and works out their result types. A null `element` means
/// the element type of the first operand.
class TensorBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  /// Inserts before `op`.
  explicit TensorBuilder(mlir::Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op) {}

  using MapBody = llvm::function_ref<Scalar(ScalarBuilder &)>;

  /// Operands that the body does not read are left out, and a map that changes
  /// nothing gives its operand.
  mlir::Value map(llvm::StringRef indices, mlir::ValueRange inputs,
                  mlir::RankedTensorType type, MapBody body);
  /// The result has the body's type, or if that is a float, `element`.
  mlir::Value map(llvm::StringRef indices, mlir::ValueRange inputs,
                  MapBody body, mlir::Type element = {});
  /// As above, where all operands have the result's shape or are scalars.
  mlir::Value map(mlir::ValueRange inputs, MapBody body,
                  mlir::Type element = {});

  mlir::Value add(mlir::Value lhs, mlir::Value rhs);
  mlir::Value convert(mlir::Value input, mlir::Type element);
  mlir::Value splat(mlir::RankedTensorType type, double value);
  /// Of f32, i32 or i1. Equal elements give a splat.
  mlir::Value constant(mlir::DenseElementsAttr value);
  mlir::Value iota(int64_t extent);

  mlir::Value contract(llvm::StringRef indices, mlir::Value lhs,
                       mlir::Value rhs, mlir::Type element = {});
  /// The result is f32.
  mlir::Value reduce(Reduction kind, llvm::StringRef indices,
                     mlir::Value input);
  /// The f32 sum over all of `input`.
  mlir::Value sum(mlir::Value input);
  /// An `oslo.mean`, which is f32.
  mlir::Value mean(llvm::StringRef indices, mlir::Value input,
                   int64_t correction = 0, bool overSamples = false);

  mlir::Value reshape(mlir::Value input, llvm::ArrayRef<int64_t> shape);
  mlir::Value slice(mlir::Value input, int64_t dim, int64_t start,
                    int64_t extent);
  mlir::Value pad(mlir::Value input, int64_t dim, int64_t start, int64_t extent,
                  int64_t fill = 0);
  mlir::Value concat(mlir::ValueRange inputs, int64_t dim);
  mlir::Value gather(mlir::Value table, mlir::Value positions, int64_t dim = 0,
                     std::optional<int64_t> frozen = {}, int64_t batch = 0);
  /// The result is f32, and has `extent` along `dim`.
  mlir::Value scatter(Reduction kind, mlir::Value updates,
                      mlir::Value positions, int64_t extent, int64_t dim = 0,
                      int64_t batch = 0, mlir::Value into = {});
  mlir::Value cumsum(mlir::Value input, int64_t dim, bool reverse = false);
  /// Integers are given back as they are.
  mlir::Value stopGradient(mlir::Value input);
};

/// `type` with another extent along `dim`.
mlir::RankedTensorType withExtent(mlir::RankedTensorType type, int64_t dim,
                                  int64_t extent);

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_TENSORBUILDER_H
