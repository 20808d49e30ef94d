//===- Environment.h - What the names in a graph stand for ------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_TORCH_ENVIRONMENT_H
#define OSLO_TOOLS_IMPORT_TORCH_ENVIRONMENT_H

#include "tools/import/RawModel.h"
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

/// The argument that `node` puts its result in, if any.
const Argument *getWritten(const Node &node);

/// The op's name in the table, which is the same for its in-place form.
std::string getTableName(const Node &node);

/// All that the translation of an op may read and change.
class Environment {
public:
  Environment(RawModel &b, const Graph &graph, Symbols symbols)
      : b(b), symbols(std::move(symbols)), frame{&graph, {}} {}

  void define(llvm::StringRef name, const Tensor &tensor) {
    frame.data[name].tensor = tensor;
  }
  /// Null if the graph has no such tensor.
  mlir::Value read(llvm::StringRef name);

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
  bool clampsStrictly = false;

protected:
  struct Frame {
    const Graph *graph;
    llvm::StringMap<Datum> data;
  };

  Datum getDatum(const Argument &argument);
  bool hasComplex(const Node &node) const;

  Frame frame;
  bool hasGradients = true;
};

} // namespace oslo::torch

#endif // OSLO_TOOLS_IMPORT_TORCH_ENVIRONMENT_H
