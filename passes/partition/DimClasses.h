//===- DimClasses.h - Dimensions that are split together --------*- C++ -*-===//

#ifndef OSLO_PASSES_PARTITION_DIMCLASSES_H
#define OSLO_PASSES_PARTITION_DIMCLASSES_H

#include "dialects/oslo/Segment.h"

#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/SetVector.h"

namespace oslo {

using DimClass = unsigned;

/// Joins the dimensions of a whole model that the ops' sharding rules and the
/// calls tie together. In a transformer the heads of all layers form one class,
/// the inner dimensions of the MLPs another, and so on.
///
/// A value that depends on no argument, such as an iota, has no classes: equal
/// constants of unrelated meaning would join what does not belong together. The
/// exception is the numbers of the samples, which are in the batch's class.
class DimClasses {
public:
  /// Of a model whose graphs hold their gradients.
  explicit DimClasses(ModelOp model);

  bool isConstant(mlir::Value value) const { return !firstIds.contains(value); }

  /// One class for each dimension, or none for a constant.
  llvm::SmallVector<DimClass> get(mlir::Value value) const;

  DimClass getBatch() const { return batch; }

  /// The parameters that `call` applies to data, by products and lookups.
  llvm::SetVector<ParameterOp> getWeights(CallOp call) const;

  /// The longest dimension of the edges between segments that is neither the
  /// batch nor in any such weight.
  std::optional<DimClass> getSequence() const { return sequence; }

  /// The distinct lists of classes of the edges that hold samples.
  llvm::ArrayRef<llvm::SmallVector<DimClass>> getEdges() const { return edges; }

private:
  void add(mlir::Value value);
  void join(mlir::Value a, mlir::Value b);
  void addGraph(mlir::func::FuncOp graph);
  void addCall(CallOp call);
  void findSequence(ModelOp model);

  /// The dimensions of a value have consecutive ids.
  llvm::DenseMap<mlir::Value, unsigned> firstIds;
  unsigned numIds = 0;
  llvm::SmallVector<mlir::Value> sampleNumbers;
  llvm::IntEqClasses classes;
  DimClass batch = 0;
  std::optional<DimClass> sequence;
  llvm::SmallVector<llvm::SmallVector<DimClass>> edges;
};

} // namespace oslo

#endif // OSLO_PASSES_PARTITION_DIMCLASSES_H
