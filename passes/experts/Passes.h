//===- Passes.h - Passes over the experts of a model ------------*- C++ -*-===//

#ifndef OSLO_PASSES_EXPERTS_PASSES_H
#define OSLO_PASSES_EXPERTS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace oslo {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/experts/Passes.h.inc"

} // namespace oslo

#endif // OSLO_PASSES_EXPERTS_PASSES_H
