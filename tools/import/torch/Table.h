//===- Table.h - The ATen ops, and how each is translated -------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_TORCH_TABLE_H
#define OSLO_TOOLS_IMPORT_TORCH_TABLE_H

#include "tools/import/torch/Call.h"

#include "llvm/ADT/StringMap.h"

namespace oslo::torch {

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

} // namespace oslo::torch

#endif // OSLO_TOOLS_IMPORT_TORCH_TABLE_H
