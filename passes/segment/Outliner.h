//===- Outliner.h - From lists of ops to calls of segments ------*- C++ -*-===//

#ifndef OSLO_PASSES_SEGMENT_OUTLINER_H
#define OSLO_PASSES_SEGMENT_OUTLINER_H

#include "dialects/oslo/Segment.h"

namespace oslo {

/// A segment on its way out of the model.
struct Piece {
  /// Its share of the ops that are never copied.
  llvm::SmallVector<mlir::Operation *> own;
  /// Pieces share a segment only if this is the same too.
  mlir::Attribute kin = nullptr;
  /// With the copied ones, in order.
  llvm::SmallVector<mlir::Operation *> ops = {};
  /// The model's values that it reads, and those that it hands on, once for
  /// each piece that reads them.
  llvm::SmallVector<mlir::Value> operands = {}, results = {};
};

/// Ops that depend on no parameter, such as masks and rotary tables, are copied
/// into each piece that needs them, so that they never cross a cut. So are
/// those that depend on no input and on nothing trained.
class Outliner {
public:
  /// `pinned` ops are not copied either.
  explicit Outliner(ModelOp model,
                    const llvm::DenseSet<mlir::Operation *> &pinned = {});

  bool isUnique(mlir::Operation *op) const { return unique.contains(op); }
  bool isFedByData(mlir::Operation *op) const { return fedByData.contains(op); }
  bool hasGradient(mlir::Value value) const { return active.contains(value); }

  /// Fills in what follows from each piece's `own` ops.
  void complete(llvm::MutableArrayRef<Piece> pieces) const;
  /// Leaves the model as one call for each of the complete `pieces`.
  void outline(llvm::ArrayRef<Piece> pieces);

private:
  /// What sets the gradients of a segment, beside its graph: whether an operand
  /// is an input, its role if it is a parameter, and whether it has a gradient.
  using OperandKind = std::tuple<bool, std::optional<ParameterRole>, bool>;
  using Key = std::pair<mlir::Attribute, llvm::SmallVector<OperandKind>>;

  void gather(Piece &piece, mlir::ValueRange roots) const;
  CallOp outline(const Piece &piece, mlir::ValueRange inputs, bool isLast);
  SegmentOp findEqual(mlir::func::FuncOp graph, const Key &key,
                      mlir::ArrayAttr names);
  OperandKind getKind(mlir::Value operand) const;

  ModelOp model;
  mlir::SymbolTable symbols;
  llvm::DenseSet<mlir::Operation *> unique, fedByData;
  llvm::DenseSet<mlir::Value> active;
  llvm::SmallVector<std::pair<SegmentOp, Key>> distinct;
};

} // namespace oslo

#endif // OSLO_PASSES_SEGMENT_OUTLINER_H
