//===- CreationOps.cpp - Constants and ranges -----------------------------===//

#include "tools/import/torch/Ops.h"
#include "tools/import/torch/Sizes.h"

#include <cmath>

using namespace mlir;
using namespace oslo;
using namespace oslo::torch;

static Value fill(Call &call, double value) {
  return call.b.full(call.getCreatedShape(), call.getResultElement(), value);
}

static Results fillWithArgument(Call &call) {
  constexpr StringLiteral kName = "fill_value|value|src";
  if (call.isNumber(kName))
    return fill(call, call.number(kName));
  return call.b.broadcast(call.tensor(kName), call.getCreatedShape());
}

static Value buildRamp(Call &call, int64_t count, double start, double step) {
  bool isWhole = start == std::trunc(start) && step == std::trunc(step) &&
                 std::abs(start) + std::abs(step) * double(count) <= INT32_MAX;
  return call.b.unary(
      call.b.positions(count),
      [&](Scalar position) {
        Scalar scaled = step == 1 ? position : position * step;
        return start == 0 ? scaled : scaled + start;
      },
      isWhole ? Type() : call.b.getF32Type());
}

static Results arange(Call &call) {
  double start = call.number("start", 0), step = call.number("step", 1);
  return buildRamp(call,
                   toInteger(std::ceil((call.number("end") - start) / step)),
                   start, step);
}

static Results linspace(Call &call) {
  double start = call.number("start"), steps = call.number("steps");
  return buildRamp(call, toInteger(steps), start,
                   (call.number("end") - start) / std::max(steps - 1, 1.0));
}

static Results eye(Call &call) {
  ArrayBuilder &b = call.b;
  int64_t rows = call.integer("n");
  return b.binary(b.positions(rows, 0, 2), b.positions(call.integer("m", rows)),
                  [](Scalar row, Scalar column) { return row.equals(column); });
}

static Results triangleIndices(Call &call) {
  constexpr int64_t kMaxExtent = 4096;
  int64_t rows = call.integer("row"), columns = call.integer("col");
  int64_t offset = call.integer("offset", 0);
  if (!call.b.require(std::max(rows, columns) <= kMaxExtent,
                      "is supported up to {0} rows and columns", kMaxExtent))
    return {};
  bool isLower = call.isOneOf("tril_indices");
  std::vector<double> indices, columnIndices;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      if (isLower ? column - row > offset : column - row < offset)
        continue;
      indices.push_back(double(row));
      columnIndices.push_back(double(column));
    }
  }
  llvm::append_range(indices, columnIndices);
  return call.b.literal({2, std::ssize(columnIndices)}, call.b.getI32Type(),
                        indices);
}

void oslo::torch::addCreationOps(Table &table) {
  table.addRowWise("zeros zeros_like new_zeros zero empty empty_like new_empty "
                   "empty_strided new_empty_strided empty_permuted",
                   [](Call &call) { return fill(call, 0); });
  table.addRowWise("ones ones_like new_ones",
                   [](Call &call) { return fill(call, 1); });
  table.addRowWise("full full_like new_full fill copy", fillWithArgument);
  table.add("scalar_tensor", [](Call &call) { return call.tensor("s"); });
  table.add("item _local_scalar_dense", [](Call &call) {
    return call.b.stopGradient(call.b.reshape(call.self(), {}));
  });
  table.add("arange", arange);
  table.add("linspace", linspace);
  table.add("eye", eye);
  table.add("tril_indices triu_indices", triangleIndices);
}
