//===- Tensor.h - Tensors that share memory ---------------------*- C++ -*-===//
//
// PyTorch's views and in-place ops, on immutable values. A view is the chain of
// ops that made it from its storage. A write runs that chain backwards to give
// the storage a new value, and other views then run their chains again.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_TOOLS_IMPORT_TORCH_TENSOR_H
#define OSLO_TOOLS_IMPORT_TORCH_TENSOR_H

#include "tools/import/arrays/Arrays.h"

namespace oslo::torch {

class Tensor {
public:
  /// With a storage of its own.
  explicit Tensor(mlir::Value value)
      : storage(std::make_shared<mlir::Value>(value)), base(value),
        value(value) {}

  /// `view` was just made from `read()`, by ops that pass on their first
  /// operands.
  Tensor withView(mlir::Value view) const;

  mlir::Value read(ArrayBuilder &b);
  /// `contents` has the tensor's type. Nothing changes after a complaint.
  void write(ArrayBuilder &b, mlir::Value contents);
  /// What all its views are made of.
  mlir::Value &getStorage() { return *storage; }

private:
  std::shared_ptr<mlir::Value> storage;
  /// What the storage held when `value` was made from it.
  mlir::Value base, value;
};

} // namespace oslo::torch

#endif // OSLO_TOOLS_IMPORT_TORCH_TENSOR_H
