//===- ExecOps.h - The ops of the exec dialect ------------------*- C++ -*-===//

#ifndef OSLO_DIALECTS_EXEC_EXECOPS_H
#define OSLO_DIALECTS_EXEC_EXECOPS_H

#include "dialects/oslo/OsloAttrs.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dialects/exec/ExecDialect.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/exec/ExecTypes.h.inc"
#define GET_OP_CLASSES
#include "dialects/exec/ExecOps.h.inc"

namespace oslo::exec {

/// Every buffer starts at a multiple of this.
inline constexpr int64_t kAlignment = 256;

inline int64_t alignBytes(int64_t bytes) {
  return llvm::divideCeilSigned(bytes, kAlignment) * kAlignment;
}

inline int64_t getBufferBytes(mlir::Value buffer) {
  return mlir::cast<BufferType>(buffer.getType()).getBytes();
}

inline bool isOnHost(mlir::Value buffer) {
  return mlir::cast<BufferType>(buffer.getType()).getHost();
}

/// Where a buffer lies in an `exec.alloc` or a routine's argument.
struct Origin {
  mlir::Value root;
  int64_t offset = 0;
};

/// Looks through views.
Origin getOrigin(mlir::Value buffer);

/// Whether `buffer` is, or is a view of, a persistent `exec.alloc`.
bool isPersistent(mlir::Value buffer);

/// Checks that every offset and frame size is set.
mlir::LogicalResult verifyAllocated(ProgramOp program);

} // namespace oslo::exec

#endif // OSLO_DIALECTS_EXEC_EXECOPS_H
