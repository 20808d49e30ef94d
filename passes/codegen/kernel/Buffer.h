//===- Buffer.h - Loading and storing elements ------------------*- C++ -*-===//

#ifndef OSLO_PASSES_CODEGEN_KERNEL_BUFFER_H
#define OSLO_PASSES_CODEGEN_KERNEL_BUFFER_H

#include "dialects/oslo/OsloAttrs.h"
#include "passes/codegen/kernel/Scope.h"

namespace oslo::codegen {

/// An element type, which is f32, i32 or i1 in registers.
class Format {
public:
  Format(mlir::Type element, Target target)
      : element(element), target(target) {}

  mlir::Type getStoredType() const;
  mlir::Value widen(Scope &scope, mlir::Value stored) const;
  /// Rounds to nearest, and ties to even.
  mlir::Value narrow(Scope &scope, mlir::Value value) const;
  mlir::Value round(Scope &scope, mlir::Value value) const;

private:
  /// LLVM would call a library to convert a bf16 on most processors.
  bool isEmulated() const { return element.isBF16() && target == Target::Cpu; }

  mlir::Type element;
  Target target;
};

/// Accesses touch only the active lanes of their scope.
struct Buffer {
  mlir::Value load(Scope &scope, const Index &index) const;
  /// The lanes of `index` may not be scattered.
  void store(Scope &scope, const Index &index, mlir::Value value) const;

  mlir::Value pointer;
  Format format;
};

} // namespace oslo::codegen

#endif // OSLO_PASSES_CODEGEN_KERNEL_BUFFER_H
