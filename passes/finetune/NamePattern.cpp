//===- NamePattern.cpp - Patterns for the names of parameters -------------===//

#include "passes/finetune/NamePattern.h"

#include "passes/memory/Policies.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace oslo;

FailureOr<llvm::Regex> oslo::compileNamePattern(StringRef pattern,
                                                StringRef flag,
                                                MLIRContext *context) {
  if (llvm::Error error = compilePattern(pattern).takeError())
    return emitError(UnknownLoc::get(context))
           << flag << " " << llvm::toString(std::move(error));
  // A pattern may spell out the dot at either end.
  return llvm::Regex((Twine(pattern.starts_with("\\.") ? "" : "(^|[./])") +
                      "(" + pattern + ")" +
                      (pattern.ends_with("\\.") ? "" : "($|[./])"))
                         .str());
}

SmallVector<StringRef> oslo::getAllNames(ParameterOp parameter) {
  SmallVector<StringRef> names{parameter.getName()};
  if (ArrayAttr aliases = parameter.getAliasesAttr())
    llvm::append_range(names, aliases.getAsValueRange<StringAttr>());
  return names;
}

LogicalResult oslo::refuseUnmatched(StringRef pattern, StringRef flag,
                                    StringRef noun, ArrayRef<StringRef> names,
                                    MLIRContext *context) {
  llvm::SmallSetVector<StringRef, 3> shown;
  for (size_t index : {size_t{0}, names.size() / 2, names.size() - 1})
    shown.insert(names[index]);
  InFlightDiagnostic error = emitError(UnknownLoc::get(context));
  error << flag << " '" << pattern << "' matches no " << noun
        << "; it must match whole parts of a name such as ";
  llvm::interleaveComma(shown, error,
                        [&](StringRef name) { error << "'" << name << "'"; });
  return error;
}
