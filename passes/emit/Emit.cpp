//===- Emit.cpp - Writes the planned binary -------------------------------===//

#include "passes/emit/Emit.h"

#include "dialects/oslo/AxisOrder.h"
#include "dialects/oslo/Files.h"
#include "dialects/oslo/ForwardOnly.h"
#include "passes/Passes.h"
#include "passes/autodiff/LossScale.h"
#include "passes/emit/Bindings.h"
#include "passes/emit/Conversions.h"
#include "passes/emit/Instructions.h"
#include "passes/simplify/FullBatches.h"
#include "runtime/Error.h"
#include "runtime/program/PlannedBinary.h"

#include "llvm/Support/FileSystem.h"

namespace oslo {
#define GEN_PASS_DEF_EMITPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

static LogicalResult addFiles(ModuleOp module, program::Program &program) {
  auto files = module->getAttrOfType<DictionaryAttr>(kFilesAttr);
  for (NamedAttribute file :
       files ? files.getValue() : ArrayRef<NamedAttribute>()) {
    // The trainer joins the name to its output folder.
    if (file.getName().strref().contains('/'))
      return emitError(module.getLoc())
             << kFilesAttr << " names " << file.getName()
             << ", wanted a file name without a folder";
    program.files[file.getName().str()] = getFile(module, file.getName());
  }
  return success();
}

static LogicalResult addAxisOrder(ModuleOp module, program::Program &program) {
  FailureOr<AxisOrder> order = AxisOrder::readFrom(module);
  if (failed(order))
    return failure();
  if (*order != AxisOrder())
    for (Axis axis : order->getAxes())
      program.axisOrder.push_back(static_cast<program::Axis>(axis));
  return success();
}

/// Says why each forward-only program that is not among `ops` is not.
static void addAbsences(ArrayRef<exec::ProgramOp> ops,
                        program::Program &program) {
  for (EntryPoint entry : {EntryPoint::Evaluate, EntryPoint::Predict}) {
    std::string &absence = emit::getForward(program, entry).absence;
    exec::ProgramOp first = ops.front();
    if (llvm::any_of(
            ops, [&](exec::ProgramOp op) { return op.getEntry() == entry; }))
      absence.clear();
    else if (!program.trains)
      absence =
          ("it was planned to " + stringifyEntryPoint(first.getEntry()) +
           " alone; run oslo " + stringifyEntryPoint(entry) + " on the model")
              .str();
    else if (StringRef why =
                 getAbsence(first->getParentOfType<ModuleOp>(), entry);
             !why.empty())
      absence = why;
  }
}

FailureOr<program::Program> oslo::buildProgram(ArrayRef<exec::ProgramOp> ops) {
  exec::ProgramOp op = ops.front();
  auto module = op->getParentOfType<ModuleOp>();
  CodegenOptions options{.target = op.getTarget()};
  if (auto only = module->getAttrOfType<IntegerAttr>(kCudaArchitectureAttr))
    options.cudaArchitectures.assign(1, only.getValue().getLimitedValue());

  program::Program program;
  program.model = op.getSymName();
  program.target = emit::convert(op.getTarget());
  program.optimizer = emit::convert(op.getOptimizer());
  for (StringRef name : op.getOptimizer().getStateNames())
    program.stateNames.emplace_back(name);
  for (StringRef name : op.getOptimizer().getScalarStateNames())
    program.scalarStateNames.emplace_back(name);
  program.scalesLoss = module->hasAttr(kScalesLossAttr);
  if (auto source = module->getAttrOfType<StringAttr>(kNeedsFullBatchesAttr))
    program.needsFullBatches = source.str();
  program.mesh = emit::convert(op.getMesh());
  program.trains = op.getEntry() == EntryPoint::Train;
  addAbsences(ops, program);
  if (llvm::any_of(
          ops, [](auto each) { return failed(exec::verifyAllocated(each)); }) ||
      failed(addFiles(module, program)) ||
      failed(addAxisOrder(module, program)) ||
      failed(emit::addStages(ops, program)) ||
      failed(emit::addInstructions(ops, options, program)))
    return failure();
  return program;
}

std::filesystem::path oslo::getRuntimePath(program::Target target) {
  std::filesystem::path compiler =
      llvm::sys::fs::getMainExecutable("oslo", /*MainExecAddr=*/nullptr);
  return compiler.replace_filename(program::runtimeExecutableName(target));
}

static FailureOr<std::filesystem::path> findRuntime(exec::ProgramOp op) {
  std::filesystem::path path = getRuntimePath(emit::convert(op.getTarget()));
  if (llvm::sys::fs::exists(path.string()))
    return path;
  return emitError(op.getLoc())
         << "the runtime '" << path.string() << "' is missing; "
         << (op.getTarget() == Target::Cuda
                 ? "this build of Oslo has no CUDA support, so install the "
                   "CUDA "
                   "toolkit and build it again, or plan for CPU ranks with "
                   "--cluster local:N"
                 : "build it with tools/dev build");
}

static LogicalResult writeBinary(ModuleOp module, StringRef output) {
  if (output.empty())
    return emitError(module.getLoc())
           << "--exec-emit needs a file to write, as in output=trainer";
  auto programs = llvm::to_vector(module.getOps<exec::ProgramOp>());
  if (programs.empty() || llvm::any_of(llvm::drop_begin(programs), [](auto op) {
        return op.getEntry() == EntryPoint::Train;
      }))
    return emitError(module.getLoc())
           << "found " << programs.size()
           << " exec.program ops, wanted the 1 that --oslo-schedule makes, and "
              "its followers";
  FailureOr<std::filesystem::path> runtime = findRuntime(programs.front());
  if (failed(runtime))
    return failure();
  FailureOr<program::Program> program = buildProgram(programs);
  if (failed(program))
    return failure();
  try {
    program::writePlannedBinary(*runtime, *program, output.str());
  } catch (const runtime::Error &error) {
    return emitError(module.getLoc(), error.what());
  }
  return success();
}

namespace {
struct EmitPass : oslo::impl::EmitPassBase<EmitPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerCodegenDialects(registry);
  }

  void runOnOperation() override {
    if (failed(writeBinary(getOperation(), output)))
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
