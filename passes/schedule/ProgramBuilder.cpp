//===- ProgramBuilder.cpp - A program's kernels and routines --------------===//

#include "passes/schedule/ProgramBuilder.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace oslo;

static exec::ProgramOp createProgram(Location loc, StringRef name,
                                     Target target, MeshAttr mesh,
                                     Optimizer optimizer) {
  OpBuilder b(loc.getContext());
  auto program = exec::ProgramOp::create(b, loc, name, target, mesh, optimizer);
  program.getRegion().emplaceBlock();
  return program;
}

ProgramBuilder::ProgramBuilder(Location loc, StringRef name, Target target,
                               MeshAttr mesh, Optimizer optimizer)
    : owned(createProgram(loc, name, target, mesh, optimizer)), program(*owned),
      symbols(program) {}

static Type getKernelType(Region &region) {
  Block &body = region.front();
  return FunctionType::get(region.getContext(), body.getArgumentTypes(),
                           body.back().getOperandTypes());
}

ProgramBuilder::ProgramBuilder(exec::ProgramOp program)
    : program(program), symbols(program) {
  for (auto kernel : program.getOps<exec::KernelOp>())
    kernels[getKernelType(kernel.getRegion())].push_back(kernel);
}

exec::RoutineOp ProgramBuilder::addRoutine(const Twine &name) {
  OpBuilder b(program->getContext());
  auto routine = exec::RoutineOp::create(b, program->getLoc(), name.str(),
                                         /*frame_bytes=*/nullptr);
  routine.getRegion().emplaceBlock();
  symbols.insert(routine);
  return routine;
}

/// Routines are named after parameters, but PTX takes only identifiers.
static std::string makeIdentifier(const Twine &text) {
  std::string name = text.str();
  std::ranges::replace_if(name, std::not_fn(llvm::isAlnum), '_');
  return llvm::isAlpha(name.front()) ? name : "kernel_" + name;
}

exec::KernelOp ProgramBuilder::getKernel(FusionOp fusion, bool inPlace,
                                         StringRef routine) {
  OpBuilder b(program->getContext());
  SmallVector<exec::KernelOp> &alike =
      kernels[getKernelType(fusion.getRegion())];
  for (exec::KernelOp kernel : alike)
    if (kernel.getInPlace() == inPlace &&
        OperationEquivalence::isRegionEquivalentTo(
            &kernel.getRegion(), &fusion.getRegion(),
            OperationEquivalence::IgnoreLocations))
      return kernel;

  std::string name = makeIdentifier(routine + "_" + Twine(numKernels++));
  // The kernels of all programs end up in one binary.
  if (EntryPoint entry = program.getEntry(); entry != EntryPoint::Train)
    name += ("_" + stringifyEntryPoint(entry)).str();
  auto kernel = exec::KernelOp::create(b, fusion.getLoc(), name, inPlace);
  IRMapping copies;
  fusion.getRegion().cloneInto(&kernel.getRegion(), copies);
  symbols.insert(kernel, std::prev(program.getBody()->end()));
  return alike.emplace_back(kernel);
}
