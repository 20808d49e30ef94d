//===- Names.cpp - What messages and profiles call things -----------------===//

#include "runtime/program/Names.h"

#include "runtime/support/Text.h"

namespace oslo::program {

const char *nameOf(DType type) {
  return std::array{"f32", "bf16", "f16", "i32", "i1"}.at(size_t(type));
}

const char *nameOf(CollectiveKind kind) {
  return std::array{"all_reduce", "all_gather", "reduce_scatter", "all_to_all",
                    "permute"}
      .at(size_t(kind));
}

std::string describeAxes(AxisSet axes) {
  constexpr std::array<const char *, kNumAxes> kNames{
      "pp", "dp", "mb", "ep", "cp", "d", "h", "w", "td", "tr", "tp"};
  std::string text;
  for (unsigned axis = 0; axis < kNumAxes; ++axis)
    if (axes >> axis & 1)
      text.append(text.empty() ? "" : ",").append(kNames[axis]);
  return text;
}

std::string describe(const MatmulShape &shape) {
  return runtime::concat(
      "matmul ", shape.batch, 'x', shape.m, 'x', shape.n, 'x', shape.k, ' ',
      shape.transposeA ? 'T' : 'N', shape.transposeB ? 'T' : 'N', ' ',
      nameOf(shape.operandType), '>', nameOf(shape.resultType),
      shape.accumulate ? " +=" : "");
}

} // namespace oslo::program
