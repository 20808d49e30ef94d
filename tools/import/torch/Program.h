//===- Program.h - An exported program, as its archive has it ---*- C++ -*-===//
//
// The parts of torch/_export/serde/schema.py that matter to training.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_TOOLS_IMPORT_TORCH_PROGRAM_H
#define OSLO_TOOLS_IMPORT_TORCH_PROGRAM_H

#include "runtime/data/StoredTensor.h"

#include "llvm/ADT/StringMap.h"

#include <map>

namespace oslo::torch {

/// A Python number.
struct Number {
  enum Kind : uint8_t { Bool, Integer, Float };
  double value = 0;
  Kind kind = Integer;
};

struct Size {
  /// As SymPy's `srepr` prints it, or empty if the size is fixed.
  std::string expression;
  /// The size in the example.
  int64_t example = 1;

  bool dependsOnData() const {
    return llvm::StringRef(expression).contains("Symbol('u");
  }
  bool operator==(const Size &) const = default;
};

struct TensorInfo {
  runtime::StoredType type = runtime::StoredType::Other;
  std::vector<Size> sizes;
  /// In the example, and in elements.
  std::vector<int64_t> strides;
  int64_t offset = 0;
  bool requiresGrad = false;
  /// The last of `sizes` is then 2, and the rest describes the parts.
  bool isComplex = false;

  std::vector<int64_t> getExampleShape() const;
  bool isContiguous() const;
  bool operator==(const TensorInfo &) const = default;
};

struct Graph;

struct Argument {
  enum Kind : uint8_t {
    None,
    /// `text` names a tensor.
    Tensor,
    /// `text` names a number that the graph computes.
    Symbol,
    Literal,
    /// `number` is the real part.
    ComplexLiteral,
    Text,
    List,
    Subgraph,
    /// A device, a type and the like, which do not change the values.
    Other,
  };
  Kind kind = None;
  std::string text;
  Number number;
  double imaginary = 0;
  std::vector<Argument> items;
  std::shared_ptr<Graph> graph;
};

struct Node {
  /// Such as "aten", "add" and "Tensor"; or "operator", "mul" and nothing.
  std::string space, op, overload;
  std::string modulePath;
  std::vector<std::pair<std::string, Argument>> inputs;
  /// With lists flattened.
  std::vector<Argument> outputs;
};

struct Graph {
  std::vector<Argument> inputs, outputs;
  std::vector<Node> nodes;
  llvm::StringMap<TensorInfo> tensors;
};

/// Where the elements of a tensor lie.
struct Payload {
  std::string entry;
  TensorInfo info;
  /// False after an export on the meta device, or with fake tensors.
  bool hasData = false;
};

/// A parameter, a buffer or a constant.
struct State {
  enum Kind : uint8_t { Parameter, Buffer, Constant };
  Kind kind;
  /// In the graph, and in the module.
  std::string argument, name;
  /// The name to save it under, and then its aliases.
  std::vector<std::string> fileNames;
  Payload payload;
  /// The mean and deviation of its initial values, if the exporter knew them.
  std::optional<std::pair<double, double>> initial;
  /// The output that holds its new value, in a graph without in-place ops.
  std::string update;
};

/// An input or an output.
struct Input {
  /// In the graph, and in files.
  std::string argument, name;
};

struct Program {
  std::string name;
  Graph graph;
  std::vector<State> states;
  std::vector<Input> inputs, outputs;
  /// Whether its PyTorch is 2.14 or later, which changed the gradient of an
  /// element that equals a bound of `clamp`.
  bool clampsStrictly = false;
  /// The tensor to minimize.
  std::string loss;
  /// The least and the greatest value of symbols.
  llvm::StringMap<std::pair<int64_t, int64_t>> ranges;
  /// Texts to save beside the weights.
  std::map<std::string, std::string> files;
  /// If not empty, why the exporter could not record evaluation mode.
  std::string evaluationError;
};

} // namespace oslo::torch

#endif // OSLO_TOOLS_IMPORT_TORCH_PROGRAM_H
