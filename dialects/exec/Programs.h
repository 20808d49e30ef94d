//===- Programs.h - Finding a module's programs -----------------*- C++ -*-===//

#ifndef OSLO_DIALECTS_EXEC_PROGRAMS_H
#define OSLO_DIALECTS_EXEC_PROGRAMS_H

#include "dialects/exec/ExecOps.h"

#include "mlir/IR/BuiltinOps.h"

namespace oslo::exec {

/// Which side of `--exec-allocate` a pass works on.
enum class Offsets : uint8_t { Unset, Set, Either };

/// At least one, or an error that says where the pass belongs.
mlir::FailureOr<llvm::SmallVector<ProgramOp>> getPrograms(mlir::ModuleOp module,
                                                          Offsets wanted);

} // namespace oslo::exec

#endif // OSLO_DIALECTS_EXEC_PROGRAMS_H
