//===- NamePattern.h - Patterns for the names of parameters -----*- C++ -*-===//

#ifndef OSLO_PASSES_FINETUNE_NAMEPATTERN_H
#define OSLO_PASSES_FINETUNE_NAMEPATTERN_H

#include "dialects/oslo/OsloOps.h"

#include "llvm/Support/Regex.h"

namespace oslo {

/// A POSIX extended regular expression that must match one or more whole parts
/// of a name, which dots or slashes separate. So `h\.1` matches
/// "h.1.mlp.weight", but not "h.10.mlp.weight". An error starts with `flag`.
mlir::FailureOr<llvm::Regex> compileNamePattern(llvm::StringRef pattern,
                                                llvm::StringRef flag,
                                                mlir::MLIRContext *context);

/// Its name, and then its aliases.
llvm::SmallVector<llvm::StringRef> getAllNames(ParameterOp parameter);

/// Reports that `pattern` matches none of `names`, and shows some of them.
mlir::LogicalResult refuseUnmatched(llvm::StringRef pattern,
                                    llvm::StringRef flag, llvm::StringRef noun,
                                    llvm::ArrayRef<llvm::StringRef> names,
                                    mlir::MLIRContext *context);

} // namespace oslo

#endif // OSLO_PASSES_FINETUNE_NAMEPATTERN_H
