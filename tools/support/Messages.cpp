//===- Messages.cpp - Failures that a user reads --------------------------===//

#include "tools/support/Messages.h"

#include "runtime/support/Suggestion.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Diagnostics.h"

#include <stdexcept>

using namespace mlir;
using namespace oslo;

std::string oslo::suggestName(StringRef typed, ArrayRef<StringRef> names) {
  return runtime::suggest(typed, names).value_or("");
}

llvm::Error oslo::catchRuntimeError(function_ref<void()> action) {
  try {
    action();
  } catch (const std::runtime_error &error) {
    return llvm::createStringError(llvm::Twine(error.what()));
  }
  return llvm::Error::success();
}

static std::string getPrefix(Location loc) {
  auto place = loc->findInstanceOf<FileLineColLoc>();
  if (place && place.getLine())
    return llvm::formatv("{0}:{1}:{2}: ", place.getFilename().getValue(),
                         place.getLine(), place.getColumn());
  // The top module of a traced model has no name, but its ops have.
  std::string prefix;
  loc->walk([&](Location part) {
    if (auto name = dyn_cast<NameLoc>(part); name && !name.getName().empty())
      prefix = name.getName().str() + ": ";
    return prefix.empty() ? WalkResult::advance() : WalkResult::interrupt();
  });
  return prefix;
}

llvm::Error oslo::catchDiagnostic(MLIRContext &context,
                                  function_ref<LogicalResult()> action) {
  std::string first;
  context.printOpOnDiagnostic(false);
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    std::string text = getPrefix(diagnostic.getLocation()) + diagnostic.str();
    if (diagnostic.getSeverity() == DiagnosticSeverity::Warning)
      llvm::errs() << "oslo: warning: " << text << "\n";
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error && first.empty())
      first = text;
  });
  if (succeeded(action()))
    return llvm::Error::success();
  return llvm::createStringError(
      first.empty() ? "a pass failed and gave no reason; please report this"
                    : first);
}
