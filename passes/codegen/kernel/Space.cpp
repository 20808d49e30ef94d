//===- Space.cpp - What one kernel iterates over --------------------------===//

#include "passes/codegen/kernel/Space.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

std::string codegen::dropUnitIndices(StringRef term, Value tensor) {
  std::string kept;
  for (auto [index, extent] : llvm::zip(term, getTensorType(tensor).getShape()))
    if (extent > 1)
      kept += index;
  return kept;
}

Sections Sections::around(Value tensor, int64_t begin, int64_t end) {
  ArrayRef<int64_t> shape = getTensorType(tensor).getShape();
  return {ShapedType::getNumElements(shape.take_front(begin)),
          ShapedType::getNumElements(shape.slice(begin, end - begin)),
          ShapedType::getNumElements(shape.drop_front(end))};
}

std::optional<Sections> codegen::getReducedSections(ReduceOp op) {
  Indices indices = op.getParsedIndices();
  Sections sections;
  for (auto [index, extent] : llvm::zip_equal(
           indices.operands[0], getTensorType(op.getInput()).getShape())) {
    if (indices.result.contains(index))
      (sections.extent == 1 ? sections.outer : sections.inner) *= extent;
    else if (sections.inner > 1 && extent > 1)
      return std::nullopt;
    else
      sections.extent *= extent;
  }
  return sections;
}

static std::optional<Sections> getReducedSections(Value tensor) {
  auto op = tensor.getDefiningOp<ReduceOp>();
  return op ? getReducedSections(op) : std::nullopt;
}

bool codegen::isRowReduction(Value tensor) {
  std::optional<Sections> sections = ::getReducedSections(tensor);
  return sections && sections->inner == 1;
}

bool codegen::isColumnReduction(Value tensor) {
  std::optional<Sections> sections = ::getReducedSections(tensor);
  return sections && sections->inner > 1;
}

/// Fails if `space` already has other extents.
static LogicalResult addReduction(Space &space, ReduceOp op) {
  std::optional<Sections> sections = getReducedSections(op);
  if (!sections)
    return failure();
  bool ofColumns = sections->inner > 1;
  int64_t size = getNumElements(op.getInput());
  int64_t columns = ofColumns ? sections->inner : sections->extent;
  if ((space.reducesRows || space.reducesColumns) &&
      (space.size != size || space.columns != columns))
    return failure();
  if (ofColumns && space.reducesColumns && space.groupRows != sections->extent)
    return failure();

  space.size = size;
  space.columns = columns;
  (ofColumns ? space.reducesColumns : space.reducesRows) = true;
  if (ofColumns)
    space.groupRows = sections->extent;
  return success();
}

/// Broadcasts and slices cut between dimensions, so rows that end there need
/// the least index arithmetic.
static int64_t chooseColumns(Value tensor) {
  constexpr int64_t kMinColumns = 32;
  int64_t columns = 1;
  for (int64_t extent :
       llvm::reverse(getTensorType(skipReshapes(tensor)).getShape()))
    if (columns < kMinColumns)
      columns *= extent;
  return columns;
}

std::optional<Space> codegen::findSpace(ArrayRef<Value> values) {
  Space space;
  space.size = getNumElements(values.front());
  space.columns = chooseColumns(values.front());
  for (Value value : values)
    if (auto op = value.getDefiningOp<ReduceOp>())
      if (failed(addReduction(space, op)))
        return std::nullopt;

  auto fits = [&](Value value) {
    int64_t size = getNumElements(value);
    return value.getDefiningOp<ReduceOp>() || size == space.size ||
           (space.reducesRows && size == space.getRows());
  };
  return llvm::all_of(values, fits) ? std::optional(space) : std::nullopt;
}
