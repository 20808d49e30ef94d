//===- Steps.h - Models as the planner gets them ----------------*- C++ -*-===//

#ifndef OSLO_TEST_UNIT_PLAN_STEPS_H
#define OSLO_TEST_UNIT_PLAN_STEPS_H

#include "passes/driver/Pipeline.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/MemoryBuffer.h"

namespace oslo {

/// The step of the model in `text`, or null after a diagnostic.
inline mlir::OwningOpRef<mlir::ModuleOp> buildStep(llvm::StringRef text,
                                                   mlir::MLIRContext &context) {
  mlir::DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.loadAllAvailableDialects();
  auto step = mlir::parseSourceString<mlir::ModuleOp>(text, &context);
  mlir::PassManager passes(&context);
  addStepPasses(passes);
  if (!step || mlir::failed(passes.run(*step)))
    return nullptr;
  return step;
}

/// The same for a model of the manual, such as "transformer".
inline mlir::OwningOpRef<mlir::ModuleOp>
buildExampleStep(llvm::StringRef name, mlir::MLIRContext &context) {
  auto file = llvm::MemoryBuffer::getFile(OSLO_EXAMPLES "/" + name + ".mlir");
  return file ? buildStep((*file)->getBuffer(), context) : nullptr;
}

} // namespace oslo

#endif // OSLO_TEST_UNIT_PLAN_STEPS_H
