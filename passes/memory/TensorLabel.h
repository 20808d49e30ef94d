//===- TensorLabel.h - What a buffer holds, for reports ---------*- C++ -*-===//
//
// A buffer has only a size. The name and the type of its tensor lie in its
// location, as a typed string.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_MEMORY_TENSORLABEL_H
#define OSLO_PASSES_MEMORY_TENSORLABEL_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Location.h"

namespace oslo {

/// `name` is an activation's, or words for what the tensor is, or empty.
inline mlir::Location addTensorLabel(mlir::Location location,
                                     llvm::StringRef name, mlir::Type tensor) {
  return mlir::FusedLoc::get(location, mlir::StringAttr::get(name, tensor),
                             tensor.getContext());
}

/// Null if there is none.
inline mlir::StringAttr getTensorLabel(mlir::Location location) {
  auto fused = llvm::dyn_cast<mlir::FusedLocWith<mlir::StringAttr>>(location);
  return fused && llvm::isa<mlir::ShapedType>(fused.getMetadata().getType())
             ? fused.getMetadata()
             : nullptr;
}

} // namespace oslo

#endif // OSLO_PASSES_MEMORY_TENSORLABEL_H
