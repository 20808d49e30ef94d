//===- Table.h - The StableHLO ops, and how each is translated --*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_STABLEHLO_TABLE_H
#define OSLO_TOOLS_IMPORT_STABLEHLO_TABLE_H

#include "tools/import/arrays/Arrays.h"

#include "llvm/ADT/StringMap.h"

namespace oslo::stablehlo {

class Interpreter;

struct Results : llvm::SmallVector<mlir::Value, 2> {
  using SmallVector::SmallVector;
  Results(mlir::Value value) : SmallVector({value}) {}
};

/// One op of the source, with its translated operands. Nothing has verified the
/// op. If an operand or attribute is missing or of the wrong kind, `b` gets a
/// complaint and the caller some harmless value.
struct Call {
  mlir::Value operator[](unsigned operand) const;
  llvm::ArrayRef<int64_t> getResultShape() const {
    return types.front().getShape();
  }
  mlir::Type getResultElement() const { return types.front().getElementType(); }

  /// Null if absent. Those of a composite count as its own.
  mlir::Attribute attribute(llvm::StringRef name) const;
  /// A string, or the text of a dialect's attribute. Empty if absent.
  llvm::StringRef text(llvm::StringRef name) const;
  int64_t integer(llvm::StringRef name,
                  std::optional<int64_t> usual = {}) const;
  /// Empty if absent.
  Extents integers(llvm::StringRef name) const;
  /// Exactly `count`, all `usual` if the attribute is absent.
  Extents integers(llvm::StringRef name, int64_t count,
                   std::optional<int64_t> usual = {}) const;
  /// A field of an attribute such as `#stablehlo.gather<offset_dims = [2]>`.
  /// Empty if absent.
  Extents field(llvm::StringRef name, llvm::StringRef key) const;

  /// The name of the one op that the region applies to its two arguments, such
  /// as "stablehlo.add", or "second" if it gives that argument. Else empty.
  llvm::StringRef getCombiner() const;

  ArrayBuilder &b;
  Interpreter &interpreter;
  mlir::Operation &op;
  llvm::SmallVector<mlir::Value> operands;
  /// Of the results, with Oslo's elements. There is at least one.
  llvm::SmallVector<mlir::RankedTensorType> types;
};

bool isComplex(mlir::Type source);

/// The type of `source` with f32, i32 or i1 elements, or null if it has none.
/// Complex elements add a last dimension.
mlir::RankedTensorType translateType(mlir::Type source);

/// What all elements of a translated value are, if they are known and equal.
std::optional<double> getSplat(mlir::Value value);

/// The value whose elements `value` has, before any reshape, transpose or
/// broadcast.
mlir::Value stripViews(mlir::Value value);

class Table {
public:
  using Row = std::function<Results(Call &)>;

  static const Table &get();

  /// `ops` are names with spaces between. One without a dialect is StableHLO's.
  /// A row also serves composites and custom calls of its name. Its results are
  /// ignored after a complaint, and else converted to the op's element types.
  void add(llvm::StringRef ops, const Row &row);
  /// Null if the op is not supported.
  const Row *find(llvm::StringRef op) const;

private:
  llvm::StringMap<Row> rows;
};

/// For an op that takes or gives a complex tensor.
Results applyToComplex(Call &call, const Table::Row &row);

// Each is in the file of its name, and `Table::get` calls it.
void addComplexOps(Table &table);
void addControlOps(Table &table);
void addElementwiseOps(Table &table);
void addIndexingOps(Table &table);
void addReductionOps(Table &table);
void addShapeOps(Table &table);
void addWindowOps(Table &table);

} // namespace oslo::stablehlo

#endif // OSLO_TOOLS_IMPORT_STABLEHLO_TABLE_H
