//===- PrintKernels.cpp - The --oslo-print-kernels pass -------------------===//

#include "passes/codegen/Codegen.h"
#include "passes/codegen/cpu/Cpu.h"
#include "passes/codegen/cuda/Cuda.h"
#include "passes/codegen/fuse/Epilogues.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

/// Copies the kernels and fusions under `root` into `module`, as kernels.
static SmallVector<exec::KernelOp> copyKernels(Operation *root,
                                               ModuleOp module) {
  auto b = OpBuilder::atBlockEnd(module.getBody());
  SmallVector<exec::KernelOp> kernels;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isa<exec::KernelOp, FusionOp>(op))
      return WalkResult::advance();
    if (isa<exec::KernelOp>(op)) {
      kernels.push_back(cast<exec::KernelOp>(b.clone(*op)));
    } else if (!Epilogue::of(cast<FusionOp>(op))) {
      kernels.push_back(exec::KernelOp::create(
          b, op->getLoc(), "fusion" + std::to_string(kernels.size()),
          llvm::any_of(op->getOpResults(), getTiedOperand)));
      IRMapping mapping;
      op->getRegion(0).cloneInto(&kernels.back().getRegion(), mapping);
    }
    return WalkResult::skip();
  });
  return kernels;
}

static LogicalResult printEmitted(exec::KernelOp op, Target target) {
  FailureOr<Kernel> kernel =
      Kernel::analyze(op, op.getSymName(), op.getInPlace());
  if (failed(kernel))
    return failure();
  OwningOpRef<ModuleOp> module = ModuleOp::create(op.getLoc());
  FailureOr<program::Kernel> emitted = target == Target::Cpu
                                           ? emitCpuKernel(*kernel, *module)
                                           : emitCudaKernel(*kernel, *module);
  // With no patterns, this folds constants and drops dead code.
  if (failed(emitted) ||
      failed(applyPatternsGreedily(*module, FrozenRewritePatternSet())))
    return failure();
  llvm::outs() << "// " << emitted->name << ": ";
  if (target == Target::Cpu)
    llvm::outs() << emitted->tasks << " tasks\n";
  else
    llvm::outs() << emitted->grid[0] << " blocks of " << emitted->block[0]
                 << " threads\n";
  llvm::outs() << *module << "\n";
  return success();
}

static LogicalResult printCompiled(ArrayRef<exec::KernelOp> kernels,
                                   Target target) {
  FailureOr<program::Code> code = compileKernels(kernels, {.target = target});
  if (failed(code))
    return failure();
  for (const program::CudaModule &module : code->cudaModules)
    llvm::outs() << module.ptx;
  if (target == Target::Cpu)
    llvm::outs() << "// " << code->cpuImage.size() << " bytes of code\n";
  return success();
}

namespace {

struct PrintKernelsPass
    : PassWrapper<PrintKernelsPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(PrintKernelsPass)

  PrintKernelsPass() = default;
  PrintKernelsPass(const PrintKernelsPass &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "oslo-print-kernels"; }
  StringRef getDescription() const override {
    return "Print the code emitted for each fusion and kernel";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<exec::ExecDialect>();
    registerCodegenDialects(registry);
  }

  void runOnOperation() override {
    OwningOpRef<ModuleOp> copies = ModuleOp::create(getOperation().getLoc());
    SmallVector<exec::KernelOp> kernels = copyKernels(getOperation(), *copies);
    if (kernels.empty()) {
      emitError(getOperation().getLoc())
          << "found no kernel to print; run the passes up to --oslo-fuse first";
      return signalPassFailure();
    }
    auto isPrinted = [&](exec::KernelOp op) {
      return succeeded(printEmitted(op, target));
    };
    if (compile ? failed(printCompiled(kernels, target))
                : !llvm::all_of(kernels, isPrinted))
      signalPassFailure();
    llvm::outs().flush();
  }

  Option<Target> target{
      *this, "target", llvm::cl::desc("the back end"),
      llvm::cl::init(Target::Cpu),
      llvm::cl::values(clEnumValN(Target::Cpu, "cpu", "this processor"),
                       clEnumValN(Target::Cuda, "cuda", "NVIDIA GPUs"))};
  Option<bool> compile{
      *this, "compile",
      llvm::cl::desc("compile, and print the PTX or the size of the code")};
};

} // namespace

void oslo::registerPrintKernelsPass() { PassRegistration<PrintKernelsPass>(); }
