//===- Simplify.cpp - From an importer's model to a tidy one --------------===//

#include "passes/simplify/Simplify.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Support/DebugStringHelper.h"

namespace oslo {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/simplify/Passes.h.inc"
} // namespace oslo

void oslo::addSimplifyPasses(mlir::OpPassManager &passes, mlir::Type element) {
  passes.addPass(createSinkModesPass());
  passes.addPass(createTrimSpectraPass());
  passes.addPass(createShowFactorsPass());
  passes.addPass(createFindCompositesPass());
  passes.addPass(createFindAttentionPass());
  passes.addPass(createShowFactorsPass());
  passes.addPass(createMarkSamplesPass());
  passes.addPass(createSplitLossPass());
  passes.addPass(createLimitInputsPass());
  passes.addPass(createMergeMapsPass());
  passes.addPass(createFindTransformsPass());
  passes.addPass(createNameActivationsPass());
  passes.addPass(createSetPrecisionPass({mlir::debugString(element)}));
  passes.addPass(createLiftModesPass());
}

void oslo::addMetricsPass(mlir::OpPassManager &passes) {
  passes.addPass(createAddMetricsPass());
}

void oslo::registerSimplifyPasses() { registerOsloSimplifyPasses(); }
