//===- Passes.h - The compiler's passes -------------------------*- C++ -*-===//

#ifndef OSLO_PASSES_PASSES_H
#define OSLO_PASSES_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace oslo {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/Passes.h.inc"

} // namespace oslo

#endif // OSLO_PASSES_PASSES_H
