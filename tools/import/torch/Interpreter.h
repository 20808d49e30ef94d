//===- Interpreter.h - Runs an exported graph on IR values ------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_TORCH_INTERPRETER_H
#define OSLO_TOOLS_IMPORT_TORCH_INTERPRETER_H

#include "tools/import/RawModel.h"
#include "tools/import/torch/Selections.h"
#include "tools/import/torch/Sizes.h"
#include "tools/import/torch/Tensor.h"

namespace oslo::torch {

/// What a name in a graph stands for.
struct Datum {
  std::optional<Number> number;
  /// A number that depends on data is a tensor of rank 0.
  std::optional<Tensor> tensor;
  /// For a selection, which of its rows exist.
  mlir::Value chosen;
  /// The tensor is a stand-in, and not even its shape is known.
  bool isUnknown = false;
};

/// f32, i32 or i1.
mlir::Type getElementType(mlir::Builder &b, runtime::StoredType type);

/// An op that cannot be translated gives stand-ins, so that all such ops are
/// found in one run.
class Interpreter {
public:
  Interpreter(RawModel &b, const Graph &graph, Symbols symbols)
      : b(b), symbols(std::move(symbols)), frame{&graph, {}} {}

  void define(llvm::StringRef name, const Tensor &tensor) {
    frame.data[name].tensor = tensor;
  }
  void run();
  /// Null if the graph has no such tensor.
  mlir::Value read(llvm::StringRef name);

  // For the translation of an op.
  /// Null unless `argument` names something that is defined.
  Datum *lookup(const Argument &argument);
  std::optional<Number> getNumber(const Argument &argument);
  /// Null if the export recorded none.
  const TensorInfo *getInfo(const Argument &argument) const;
  bool isComplex(const Argument &argument) const;
  void write(const Argument &argument, mlir::Value value);
  /// The tensors among the arguments.
  llvm::SmallVector<Datum *> getOperands(const Node &node);

  RawModel &b;
  Symbols symbols;
  int64_t nextSite = 0;
  bool forcesEvaluation = false;

private:
  struct Frame {
    const Graph *graph;
    llvm::StringMap<Datum> data;
  };

  void runNode(const Node &node);
  void runSubgraph(const Node &node);
  void runBranches(const Node &node);
  llvm::SmallVector<Datum> runGraph(const Argument &graph,
                                    llvm::ArrayRef<Datum> operands);
  Datum getDatum(const Argument &argument);
  bool hasComplex(const Node &node) const;
  void runOnNumbers(const Node &node);
  void bind(const Node &node, Translation translation, Aliasing aliasing);
  mlir::Value conform(mlir::Value result, const Argument &output);
  bool sharesMemory(const Node &node, Aliasing aliasing) const;
  /// Gives the outputs from `first` on stand-ins.
  void giveUp(const Node &node, llvm::StringRef problem, size_t first = 0);

  Frame frame;
  bool hasGradients = true;
};

/// The op's name in the table, which is the same for its in-place form.
std::string getTableName(const Node &node);

} // namespace oslo::torch

#endif // OSLO_TOOLS_IMPORT_TORCH_INTERPRETER_H
