//===- Names.h - What messages and profiles call things ---------*- C++ -*-===//

#ifndef OSLO_RUNTIME_PROGRAM_NAMES_H
#define OSLO_RUNTIME_PROGRAM_NAMES_H

#include "runtime/program/Program.h"

namespace oslo::program {

/// "bf16"
const char *nameOf(DType type);
/// "all_gather"
const char *nameOf(CollectiveKind kind);
/// "dp,tp"
std::string describeAxes(AxisSet axes);
/// "matmul 1x768x3072x65536 TN bf16>f32 +="
std::string describe(const MatmulShape &shape);

} // namespace oslo::program

#endif // OSLO_RUNTIME_PROGRAM_NAMES_H
