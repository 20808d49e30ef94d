//===- Table.h - The ATen ops, and how each is translated -------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_TORCH_TABLE_H
#define OSLO_TOOLS_IMPORT_TORCH_TABLE_H

#include "tools/import/Arrays.h"

#include "llvm/ADT/StringMap.h"

namespace oslo::torch {

class Interpreter;
struct Argument;
struct Node;

/// One call of an op. Arguments go by their names in ATen's schema; `name` may
/// list several, as in "self|input". One that was left at its default, or is
/// None, is absent. If an argument is missing or of the wrong kind, `b` gets a
/// complaint and the caller some harmless value.
class Call {
public:
  Call(Interpreter &interpreter, const Node &node);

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

  Interpreter &interpreter;
  const Node &node;
  std::string op;
};

/// The tensors that an op gives, lists flattened. After a complaint they are
/// ignored, so `return {}` will do.
struct Results : llvm::SmallVector<mlir::Value, 2> {
  using SmallVector::SmallVector;
  Results(mlir::Value value) : SmallVector({value}) {}
  explicit Results(llvm::ArrayRef<mlir::Value> values) : SmallVector(values) {}
};

/// Whether the results share the memory of the first argument, so that a write
/// to one shows in the other.
enum class Aliasing : uint8_t {
  None,
  View,
  /// Unless the type or the contiguity changes.
  ViewOrCopy,
};

class Table {
public:
  struct Row {
    std::function<Results(Call &)> translate;
    Aliasing aliasing;
    bool isRowWise;
  };

  static const Table &get();

  /// `ops` are names with spaces between, such as "mul multiply". Each stands
  /// for all its overloads and its in-place form, unless it names an overload,
  /// as "max.dim" does. An op outside ATen has its namespace, as in "prims::x".
  void add(llvm::StringRef ops, std::function<Results(Call &)> translate,
           Aliasing aliasing = Aliasing::None);
  /// For an op that keeps the rows along dimension 0 apart, or that heeds
  /// `Call::getChosenRows`.
  void addRowWise(llvm::StringRef ops, std::function<Results(Call &)> translate,
                  Aliasing aliasing = Aliasing::None);
  /// Null if the op is not supported.
  const Row *find(llvm::StringRef op, llvm::StringRef overload) const;

private:
  llvm::StringMap<Row> rows;
};

// Each is in the file of its name, and `Table::get` calls it.
void addActivationOps(Table &table);
void addCreationOps(Table &table);
void addElementwiseOps(Table &table);
void addFourierOps(Table &table);
void addIndexingOps(Table &table);
void addLossOps(Table &table);
void addNormOps(Table &table);
void addPatchOps(Table &table);
void addProductOps(Table &table);
void addRandomOps(Table &table);
void addRecurrentOps(Table &table);
void addReductionOps(Table &table);
void addShapeOps(Table &table);
void addSpatialOps(Table &table);
void addViewOps(Table &table);

} // namespace oslo::torch

#endif // OSLO_TOOLS_IMPORT_TORCH_TABLE_H
