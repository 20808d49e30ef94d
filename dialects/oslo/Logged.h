//===- Logged.h - Buffers that go to the log --------------------*- C++ -*-===//
//
// A buffer with an `oslo.log_sum` or `oslo.log_max` attribute is in no file of
// weights, and is 0 when a step starts. Its update is a statistic of that step.
// The trainer logs, under the attribute's string, the sum or the largest of all
// elements of the buffers that have this key.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_DIALECTS_OSLO_LOGGED_H
#define OSLO_DIALECTS_OSLO_LOGGED_H

#include "dialects/oslo/OsloOps.h"

namespace oslo {

struct Logged {
  llvm::StringRef key;
  Reduction kind = Reduction::Sum;
};

/// Of an `oslo.parameter` or an `exec.parameter`.
std::optional<Logged> getLogged(mlir::Operation *parameter);
void setLogged(ParameterOp buffer, Logged logged);

mlir::LogicalResult verifyLogged(ModelOp model);

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_LOGGED_H
