//===- Call.h - The arguments of one call of an op --------------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_TORCH_CALL_H
#define OSLO_TOOLS_IMPORT_TORCH_CALL_H

#include "tools/import/arrays/Arrays.h"

namespace oslo::torch {

class Environment;
struct Argument;
struct Node;

/// One call of an op. Arguments go by their names in ATen's schema; `name` may
/// list several, as in "self|input". One that was left at its default, or is
/// None, is absent. If an argument is missing or of the wrong kind, `b` gets a
/// complaint and the caller some harmless value.
class Call {
public:
  Call(Environment &environment, const Node &node);

  /// "add" and "Tensor" for aten.add_.Tensor.
  llvm::StringRef getOp() const;
  llvm::StringRef getOverload() const;
  /// `ops` are names with spaces between.
  bool isOneOf(llvm::StringRef ops) const;

  bool has(llvm::StringRef name) const;
  /// Whether it is a number that is known now, and not a tensor.
  bool isNumber(llvm::StringRef name) const;

  bool isComplex(llvm::StringRef name) const;
  bool givesComplex() const;

  /// A number gives a tensor of rank 0.
  mlir::Value tensor(llvm::StringRef name);
  /// The first argument, whatever its name.
  mlir::Value self();
  /// Null if absent.
  mlir::Value optionalTensor(llvm::StringRef name);
  /// A None among them is null if `allowNone`.
  llvm::SmallVector<mlir::Value> tensors(llvm::StringRef name,
                                         bool allowNone = false);

  int64_t integer(llvm::StringRef name, std::optional<int64_t> usual = {});
  double number(llvm::StringRef name, std::optional<double> usual = {});
  bool flag(llvm::StringRef name, bool usual = false);
  llvm::StringRef text(llvm::StringRef name, llvm::StringRef usual = "");
  /// Empty if absent. A single integer counts as a list.
  Extents integers(llvm::StringRef name);
  /// Exactly `count`: a single one is repeated, and so is `usual` if there is
  /// none.
  Extents integers(llvm::StringRef name, int64_t count,
                   std::optional<int64_t> usual = {});
  /// Empty if absent.
  llvm::SmallVector<double> numbers(llvm::StringRef name);
  /// A dimension of `tensor`, counted from the front.
  int64_t dim(mlir::Value tensor, llvm::StringRef name = "dim",
              std::optional<int64_t> usual = {});

  /// The element type that the export recorded for the first result. Every
  /// result is converted to its recorded type after translation.
  mlir::Type getResultElement();
  /// The argument "size", or else the shape of the first.
  Extents getCreatedShape();
  /// As the export recorded them, with lists flattened.
  int64_t countResults() const;
  /// A number for a random op, which no other has.
  int64_t takeSite();
  /// Whether dropout is off and norms use their running statistics, whatever
  /// the arguments say.
  bool forcesEvaluation() const;
  /// See `Program::clampsStrictly`.
  bool clampsStrictly() const;
  /// Null, or which rows of the arguments exist; see Selections.h.
  mlir::Value getChosenRows() const;
  /// Overwrites the tensor `name`, and all that alias it.
  void write(llvm::StringRef name, mlir::Value value);
  /// A result that cannot be computed, which is an error only if it is used.
  mlir::Value unsupportedResult(Extents shape, llvm::StringRef problem);

  ArrayBuilder &b;
  /// If set, gives the real tensor that stands for a complex argument.
  std::function<mlir::Value(mlir::Value)> seeComplex;

private:
  const Argument *find(llvm::StringRef name) const;
  /// Complains if there is none.
  const Argument &get(llvm::StringRef name);
  mlir::Value toTensor(const Argument &argument, llvm::StringRef name);
  double toNumber(const Argument &argument, llvm::StringRef name);

  Environment &environment;
  const Node &node;
  std::string op;
};

} // namespace oslo::torch

#endif // OSLO_TOOLS_IMPORT_TORCH_CALL_H
