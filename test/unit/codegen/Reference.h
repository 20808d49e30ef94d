//===- Reference.h - A plain evaluator of primitives ------------*- C++ -*-===//

#ifndef OSLO_TEST_UNIT_CODEGEN_REFERENCE_H
#define OSLO_TEST_UNIT_CODEGEN_REFERENCE_H

#include "dialects/oslo/OsloOps.h"
#include "runtime/program/Program.h"

namespace oslo::test {

/// Row-major. A double holds every element type exactly.
using Tensor = std::vector<double>;

/// Runs `body`, which is not fused, one element at a time. It sums in f64, and
/// shares no code with the compiler.
std::vector<Tensor> evaluate(mlir::Block &body, std::vector<Tensor> arguments,
                             const program::Settings &settings);

double roundTo(mlir::Type element, double value);

} // namespace oslo::test

#endif // OSLO_TEST_UNIT_CODEGEN_REFERENCE_H
