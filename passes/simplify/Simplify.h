//===- Simplify.h - From an importer's model to a tidy one ------*- C++ -*-===//
//
// Importers translate op by op, all in f32. These passes make of that the IR
// that a person would write, which is what the planner can split and fuse.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_SIMPLIFY_SIMPLIFY_H
#define OSLO_PASSES_SIMPLIFY_SIMPLIFY_H

#include "mlir/IR/Types.h"
#include "mlir/Pass/PassManager.h"

namespace oslo {

/// `element` is the float type to compute in.
void addSimplifyPasses(mlir::OpPassManager &passes, mlir::Type element);

/// For a model from any source, once it is simplified.
void addMetricsPass(mlir::OpPassManager &passes);

/// Registers each of those passes.
void registerSimplifyPasses();

} // namespace oslo

#endif // OSLO_PASSES_SIMPLIFY_SIMPLIFY_H
