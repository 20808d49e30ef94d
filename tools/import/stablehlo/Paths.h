//===- Paths.h - The names that JAX records in locations --------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_STABLEHLO_PATHS_H
#define OSLO_TOOLS_IMPORT_STABLEHLO_PATHS_H

#include "mlir/IR/Location.h"

namespace oslo::stablehlo {

/// The place of an array among a function's arguments.
struct TreePath {
  /// From a text such as "params['layers'][0].weight".
  explicit TreePath(llvm::StringRef text);

  /// "params.layers.0.weight"
  std::string getFull() const;

  std::string argument;
  /// "layers.0.weight", or empty if the argument is the array.
  std::string keys;
  /// Whether the argument is a tuple or a list.
  bool isSequence = false;
};

/// `outer`, then the scopes that a user named in a location such as
/// "jit(loss)/block/while/body/mlp/dot_general", joined by dots.
std::string joinScopes(llvm::StringRef outer, mlir::Location loc);

} // namespace oslo::stablehlo

#endif // OSLO_TOOLS_IMPORT_STABLEHLO_PATHS_H
