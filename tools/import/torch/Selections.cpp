//===- Selections.cpp - Rows that a mask picks ----------------------------===//

#include "tools/import/torch/Selections.h"

#include "tools/import/torch/Environment.h"

#include "mlir/IR/IRMapping.h"

#include <cmath>

using namespace mlir;
using namespace oslo;
using namespace oslo::torch;

Value oslo::torch::countChosen(ArrayBuilder &b, Value chosen) {
  // All leading positions have the same count.
  return b.fold(Fold::Max, b.fold(Fold::Sum, chosen, -1),
                dimsBetween(0, rankOf(chosen) - 1));
}

Value oslo::torch::keepChosen(ArrayBuilder &b, Value input, Value chosen,
                              double fill) {
  while (rankOf(chosen) < rankOf(input) && !b.hasComplaint())
    chosen = b.unsqueeze(chosen, -1);
  return b.where(chosen, input, b.full({}, elementOf(input), fill));
}

/// Whether two masks are computed alike, as those of `a[y > 0]` and `b[y > 0]`.
static bool areAlike(Value lhs, Value rhs, int depth = 0) {
  constexpr int kMaxDepth = 12;
  Operation *left = lhs.getDefiningOp(), *right = rhs.getDefiningOp();
  if (lhs == rhs || depth > kMaxDepth)
    return lhs == rhs;
  IRMapping pairs;
  for (auto [first, second] :
       llvm::zip(left->getOperands(), right->getOperands())) {
    if (!areAlike(first, second, depth + 1))
      return false;
    pairs.map(first, second);
  }
  return OperationEquivalence::isEquivalentTo(
      left, right,
      [&](Value first, Value second) {
        return success(pairs.lookupOrNull(first) == second || first == second);
      },
      [&](Value first, Value second) { pairs.map(first, second); },
      OperationEquivalence::IgnoreLocations);
}

/// The one boolean index of an op such as `x[mask]`, or null.
static Value getMask(Call &call) {
  if (call.getOp() == "masked_select")
    return call.b.broadcast(call.tensor("mask"), shapeOf(call.self()));
  if (!call.isOneOf("index index_put"))
    return {};
  SmallVector<Value> indices = call.tensors("indices", /*allowNone=*/true);
  bool isMask =
      indices.size() == 1 && indices[0] && elementOf(indices[0]).isInteger(1);
  return isMask ? indices[0] : Value();
}

static Translation select(Call &call, Value mask) {
  ArrayBuilder &b = call.b;
  Value input = call.self();
  if (!b.require(shapeOf(input).take_front(rankOf(mask)) == shapeOf(mask),
                 "has a mask of {0} for {1}", formatExtents(shapeOf(mask)),
                 formatExtents(shapeOf(input))))
    return {};
  Extents shape{-1};
  llvm::append_range(shape, shapeOf(input).drop_front(rankOf(mask)));
  // The other rows get a class, or a number that logarithms and quotients take.
  Value rows = keepChosen(b, input, mask, isFloatTensor(input) ? 0.5 : 0);
  return {b.reshape(rows, shape), b.reshape(mask, -1)};
}

/// `shape` has the size that depends on data at `dim`.
static Translation reshapeSelection(ArrayBuilder &b, Value input, Value chosen,
                                    ArrayRef<int64_t> shape, size_t dim) {
  ArrayRef<int64_t> leading = shape.take_front(dim + 1);
  int64_t rows = getTensorType(chosen).getNumElements();
  // Grouping is right only as the mask was grouped, with equal counts.
  auto flattened = chosen.getDefiningOp<ReshapeOp>();
  bool regroups = dim == 1 && flattened && rankOf(flattened.getInput()) > 1 &&
                  shapeOf(flattened.getInput()).front() == leading.front();
  if (leading != shapeOf(chosen) && !regroups) {
    if (dim > 0 || rows == 0 || leading[0] % rows != 0)
      return {};
    chosen =
        b.broadcast(b.reshape(chosen, {rows, 1}), {rows, leading[0] / rows});
  }
  return {b.reshape(input, shape), b.reshape(chosen, leading)};
}

/// The row at `position` among those that exist.
static Value pickChosen(ArrayBuilder &b, Value input, Value chosen,
                        int64_t position) {
  int64_t dim = rankOf(chosen) - 1;
  Value counts = b.cumsum(b.cast(chosen, b.getI32Type()), dim, position < 0);
  Value isPicked = b.elementwise({chosen, counts}, [&](ScalarBuilder &s) {
    return s[0] & s[1].equals(s.i32(position < 0 ? -position : position + 1));
  });
  return b.fold(Fold::Sum, keepChosen(b, input, isPicked), dim);
}

static Value reduceChosen(Call &call, Value chosen, ArrayRef<int64_t> dims) {
  ArrayBuilder &b = call.b;
  Value input = call.self();
  if (!call.isOneOf("sum mean")) {
    bool isMax = call.isOneOf("max amax");
    return b.fold(isMax ? Fold::Max : Fold::Min,
                  keepChosen(b, input, chosen, isMax ? -INFINITY : INFINITY),
                  dims, call.flag("keepdim"));
  }
  auto sum = [&](Value terms) {
    return b.fold(Fold::Sum, keepChosen(b, terms, chosen), dims,
                  call.flag("keepdim"));
  };
  if (call.getOp() == "sum")
    return sum(input);
  return b.over(sum(input), sum(b.full(shapeOf(input), b.getF32Type(), 1)));
}

/// Gives no results if the op cannot work on a selection.
static Translation translateOn(Value chosen, Call &call, const Table::Row &row,
                               const TensorInfo &info, const Symbols &symbols) {
  ArrayBuilder &b = call.b;
  StringRef op = call.getOp();
  auto varies = std::mem_fn(&Size::dependsOnData);
  int64_t varying = llvm::count_if(info.sizes, varies);
  int64_t from = rankOf(chosen) - 1;
  int64_t to = llvm::find_if(info.sizes, varies) - info.sizes.begin();

  if (call.isOneOf("view reshape _unsafe_view flatten squeeze unsqueeze")) {
    std::optional<Extents> shape = symbols.evaluate(info);
    return shape && varying == 1
               ? reshapeSelection(b, call.self(), chosen, *shape, to)
               : Translation();
  }
  if (Value mask = getMask(call); mask && op == "index_put") {
    if (!areAlike(b.reshape(mask, -1), chosen) || call.flag("accumulate"))
      return {};
    Value values = b.reshape(call.tensor("values"), shapeOf(call.self()));
    return {b.plus(keepChosen(b, values, mask),
                   keepChosen(b, call.self(), b.unary(mask, std::bit_not()))),
            {}};
  }

  bool keepsRows = row.isRowWise || op == "slice";
  if (!keepsRows &&
      call.isOneOf("select sum mean softmax _softmax log_softmax _log_softmax "
                   "logsumexp amax amin max min argmax linalg_vector_norm")) {
    int64_t rank = rankOf(call.self());
    Extents dims = b.resolveDims(call.integers("dim"), rank);
    dims = dims.empty() ? dimsBetween(0, rank) : dims;
    keepsRows = !llvm::is_contained(dims, from);
    if (!keepsRows && op == "select")
      return {pickChosen(b, call.self(), chosen, call.integer("index")), {}};
    if (!keepsRows && call.isOneOf("sum mean amax amin max min") &&
        call.countResults() == 1)
      return {reduceChosen(call, chosen, dims), {}};
  }
  if (!keepsRows)
    return {};
  Results results = row.translate(call);
  if (info.sizes.empty() && row.isRowWise)
    return {results, {}};
  if (results.empty() || varying != 1 || to != from ||
      shapeOf(results[0]).take_front(rankOf(chosen)) != shapeOf(chosen))
    return {};
  return {results, chosen};
}

Translation oslo::torch::translateWithSelections(Call &call,
                                                 Environment &environment,
                                                 const Node &node,
                                                 const Table::Row &row) {
  const TensorInfo *info =
      node.outputs.empty() ? nullptr : environment.getInfo(node.outputs[0]);
  Value chosen = call.getChosenRows();
  if (!chosen) {
    bool selects =
        info && !info->sizes.empty() && info->sizes[0].dependsOnData();
    Value mask = selects ? getMask(call) : Value();
    if (!mask)
      return {row.translate(call), {}};
    Translation selection = select(call, mask);
    if (selection.chosen)
      environment.symbols.solve(info->sizes[0],
                                call.b.extent(selection.chosen, 0));
    return selection;
  }

  for (Datum *operand : environment.getOperands(node))
    call.b.require(!operand->chosen || areAlike(operand->chosen, chosen),
                   "joins rows that different masks have picked");
  Translation translation;
  if (info && !call.b.hasComplaint())
    translation = translateOn(chosen, call, row, *info, environment.symbols);
  call.b.require(!translation.results.empty(),
                 "is not supported on rows that a mask has picked");
  return translation;
}
