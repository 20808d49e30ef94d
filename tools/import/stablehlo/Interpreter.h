//===- Interpreter.h - Runs StableHLO on values of model IR -----*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_STABLEHLO_INTERPRETER_H
#define OSLO_TOOLS_IMPORT_STABLEHLO_INTERPRETER_H

#include "tools/import/RawModel.h"
#include "tools/import/stablehlo/Table.h"

namespace oslo::stablehlo {

/// Translates ops in the order that they would run, so calls are inlined and
/// loops unrolled. What is computed from splats becomes a splat, which is how
/// the counter of a loop stays known.
class Interpreter {
public:
  Interpreter(RawModel &b, mlir::ModuleOp source) : b(b), symbols(source) {}

  /// The values that `region` returns. It complains, and gives none, if it
  /// cannot be run at all.
  Results run(mlir::Region &region, llvm::ArrayRef<mlir::Value> arguments);
  /// As `run`, for the function that `callee` names.
  Results call(mlir::Attribute callee, llvm::ArrayRef<mlir::Value> arguments);

  /// Whether the op that is being translated lies in a function of this name.
  bool isInFunction(llvm::StringRef name) const;
  /// A number for a random op, which no other has.
  int64_t takeSite() { return sites++; }

private:
  /// The named scopes around an op, outermost first, joined by dots, and the
  /// function that holds it.
  struct Frame {
    std::string scope;
    llvm::StringRef function;
  };

  void translate(mlir::Operation &op);
  Results applyRow(Call &call, llvm::StringRef name);

  RawModel &b;
  mlir::SymbolTable symbols;
  llvm::DenseMap<mlir::Value, mlir::Value> values;
  /// That of the innermost call, and that of the op being translated.
  Frame caller, current;
  int64_t depth = 0, translated = 0, sites = 0;
};

} // namespace oslo::stablehlo

#endif // OSLO_TOOLS_IMPORT_STABLEHLO_INTERPRETER_H
