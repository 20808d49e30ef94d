//===- Modules.h - The tree of a model's modules ----------------*- C++ -*-===//

#ifndef OSLO_PASSES_SIMPLIFY_MODULES_H
#define OSLO_PASSES_SIMPLIFY_MODULES_H

#include "mlir/IR/Operation.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"

namespace oslo {

/// The modules that some ops name in their locations. The parts of a path are
/// joined by dots or slashes.
class Modules {
public:
  explicit Modules(llvm::ArrayRef<mlir::Operation *> ops);

  bool isLeaf(llvm::StringRef path) const { return !parents.contains(path); }

  /// The path from its layer on, with dots, and so the same in all layers:
  /// "model.layers.3.mlp.up" gives "mlp.up". Empty for a layer itself.
  std::string getName(llvm::StringRef path) const;

private:
  bool isRepeated(llvm::StringRef path) const;

  llvm::StringSet<> parents;
  /// For each module, its path without a number, and a hash of its ops.
  llvm::StringMap<std::string> kinds;
  llvm::StringMap<int> countsOfKinds;
};

} // namespace oslo

#endif // OSLO_PASSES_SIMPLIFY_MODULES_H
