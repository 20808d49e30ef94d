//===- Messages.h - Failures that a user reads ------------------*- C++ -*-===//

#ifndef OSLO_TOOLS_SUPPORT_MESSAGES_H
#define OSLO_TOOLS_SUPPORT_MESSAGES_H

#include "mlir/IR/MLIRContext.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

namespace oslo {

template <typename... Values>
llvm::Error makeError(const char *format, Values &&...values) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Values>(values)...).str());
}

/// "; did you mean 'name'?" for the closest of `names`, or empty if none is
/// close.
std::string suggestName(llvm::StringRef typed,
                        llvm::ArrayRef<llvm::StringRef> names);

/// Gives what the runtime's code throws as an error.
llvm::Error catchRuntimeError(llvm::function_ref<void()> action);

/// Gives the first error that a failing `action` reports, as one line.
llvm::Error catchDiagnostic(mlir::MLIRContext &context,
                            llvm::function_ref<llvm::LogicalResult()> action);

} // namespace oslo

#endif // OSLO_TOOLS_SUPPORT_MESSAGES_H
