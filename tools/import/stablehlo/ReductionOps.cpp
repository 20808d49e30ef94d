//===- ReductionOps.cpp - Products and reductions -------------------------===//

#include "tools/import/stablehlo/Table.h"

#include "tools/import/arrays/Formulas.h"
#include "tools/import/arrays/Sorting.h"

#include <cmath>

using namespace mlir;
using namespace oslo;
using namespace oslo::stablehlo;

/// The result has the batch dimensions, then the others of each operand.
static Results contract(Call &call) {
  ArrayBuilder &b = call.b;
  auto getDims = [&](StringRef key, unsigned operand) {
    return b.resolveDims(call.field("dot_dimension_numbers", key),
                         rankOf(call[operand]));
  };
  std::string lhs = Indices::ofRank(rankOf(call[0]));
  std::string rhs =
      Indices::ofRank(rankOf(call[0]) + rankOf(call[1])).substr(lhs.size());
  std::string result;
  for (std::string kind : {"batching", "contracting"}) {
    Extents left = getDims("lhs_" + kind + "_dimensions", 0);
    Extents right = getDims("rhs_" + kind + "_dimensions", 1);
    b.require(left.size() == right.size(), "pairs {0} {1} dimensions with {2}",
              left.size(), kind, right.size());
    for (auto [from, to] : llvm::zip(left, right)) {
      rhs[to] = lhs[from];
      if (kind == "batching")
        result += lhs[from];
    }
  }
  for (char index : lhs + rhs)
    if (llvm::count(lhs + rhs, index) == 1)
      result += index;
  return b.einsum(lhs + "," + rhs + "->" + result,
                  {b.cast(call[0], call.getResultElement()),
                   b.cast(call[1], call.getResultElement())});
}

/// JAX reduces values together with their positions, and its first comparison
/// tells which way.
static Results reduceToPosition(Call &call, ArrayRef<int64_t> dims) {
  Operation *positions = call.op.getOperand(1).getDefiningOp();
  bool hasBody = call.op.getNumRegions() == 1 &&
                 call.op.getRegion(0).getNumArguments() == 4 &&
                 !call.op.getRegion(0).front().empty();
  auto inspect = [&](Operation &op) {
    return Call{call.b, call.interpreter, op, {}, {}};
  };
  StringRef direction;
  if (hasBody && positions && dims.size() == 1 &&
      inspect(*positions).integer("iota_dimension", -1) == dims.front())
    direction = inspect(call.op.getRegion(0).front().front())
                    .text("comparison_direction")
                    .take_back(2);
  if (!call.b.require(direction == "GT" || direction == "LT",
                      "reduces two tensors, other than as argmax or argmin"))
    return {};
  Fold kind = direction == "GT" ? Fold::Max : Fold::Min;
  return {call.b.fold(kind, call[0], dims),
          call.b.argFold(kind, call[0], dims.front())};
}

namespace {
struct Combiner {
  Fold kind;
  double identity;
  Scalar (*combine)(Scalar, Scalar);
};
} // namespace

static Results reduce(Call &call) {
  static const llvm::StringMap<Combiner> kCombiners{
      {"stablehlo.add",
       {Fold::Sum, 0, [](Scalar x, Scalar y) { return x + y; }}},
      {"stablehlo.multiply",
       {Fold::Product, 1, [](Scalar x, Scalar y) { return x * y; }}},
      {"stablehlo.maximum", {Fold::Max, -INFINITY, formula::maximum}},
      {"stablehlo.minimum", {Fold::Min, INFINITY, formula::minimum}},
      {"stablehlo.or", {Fold::Any, 0, formula::maximum}},
      {"stablehlo.and", {Fold::All, 1, formula::minimum}}};
  ArrayBuilder &b = call.b;
  Extents dims = call.integers("dimensions");
  if (call.operands.size() == 4)
    return reduceToPosition(call, dims);
  auto combiner = kCombiners.find(call.getCombiner());
  if (!b.require(combiner != kCombiners.end(),
                 "reduces by a function other than add, multiply, maximum, "
                 "minimum, and, or"))
    return {};
  auto [kind, identity, combine] = combiner->second;
  b.require((kind != Fold::Any && kind != Fold::All) ||
                elementOf(call[0]).isInteger(1),
            "reduces the bits of integers, which is not supported");
  Value result = b.fold(kind, call[0], dims);
  if (getSplat(call[1]) == identity)
    return result;
  return b.binary(result, call[1], combine, b.getI32Type());
}

void stablehlo::addReductionOps(Table &table) {
  table.add("dot_general", contract);
  table.add("reduce", reduce);
  table.add("chlo.top_k", [](Call &call) -> Results {
    auto [values, positions] = takeSorted(
        call.b, call[0], -1, call.integer("k"), /*isDescending=*/true);
    return {values, positions};
  });
}
