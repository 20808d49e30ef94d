//===- InPlace.h - Results that take an operand's buffer --------*- C++ -*-===//

#ifndef OSLO_PASSES_CODEGEN_FUSE_INPLACE_H
#define OSLO_PASSES_CODEGEN_FUSE_INPLACE_H

#include "dialects/oslo/OsloOps.h"

namespace oslo {

/// On a function's result, or on a fusion with one: its kernel should write it
/// over an operand, which is then made in the result's buffer. It is a wish,
/// and changes no value.
inline constexpr llvm::StringLiteral kInPlaceAttr = "oslo.in_place";

/// An operand of the kernel that makes `tensor`, of which nothing reads an
/// element once that element of `tensor` is stored. Null if there is none.
mlir::Value findOperandToOverwrite(mlir::Value tensor);

} // namespace oslo

#endif // OSLO_PASSES_CODEGEN_FUSE_INPLACE_H
