//===- Interpreter.h - Runs an exported graph on IR values ------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_TORCH_INTERPRETER_H
#define OSLO_TOOLS_IMPORT_TORCH_INTERPRETER_H

#include "tools/import/torch/Environment.h"
#include "tools/import/torch/Selections.h"

namespace oslo::torch {

/// An op that cannot be translated gives stand-ins, so that all such ops are
/// found in one run.
class Interpreter : public Environment {
public:
  using Environment::Environment;

  void run();

private:
  void runNode(const Node &node);
  void runSubgraph(const Node &node);
  void runBranches(const Node &node);
  llvm::SmallVector<Datum> runGraph(const Argument &graph,
                                    llvm::ArrayRef<Datum> operands);
  void runOnNumbers(const Node &node);
  void bind(const Node &node, Translation translation, Aliasing aliasing);
  mlir::Value conform(mlir::Value result, const Argument &output);
  bool sharesMemory(const Node &node, Aliasing aliasing) const;
  /// Gives the outputs from `first` on stand-ins.
  void giveUp(const Node &node, llvm::StringRef problem, size_t first = 0);
};

} // namespace oslo::torch

#endif // OSLO_TOOLS_IMPORT_TORCH_INTERPRETER_H
