//===- Codegen.cpp - From kernels to machine code -------------------------===//

#include "passes/codegen/Codegen.h"

#include "passes/codegen/CpuImage.h"
#include "passes/codegen/Lowering.h"
#include "passes/codegen/Ptx.h"
#include "passes/codegen/cpu/Cpu.h"
#include "passes/codegen/cuda/Cuda.h"

#include "mlir/IR/Threading.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

static LogicalResult compileForCpu(const Kernel &kernel,
                                   ArrayRef<std::string> features,
                                   program::Kernel &compiled,
                                   std::vector<uint8_t> &image) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(kernel.op->getLoc());
  FailureOr<program::Kernel> emitted = emitCpuKernel(kernel, *module);
  if (failed(emitted))
    return failure();
  compiled = *emitted;
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> lowered =
      lowerToLlvm(*module, Target::Cpu, context);
  if (!lowered)
    return failure();
  if (llvm::Error error = compileCpuImage(*lowered, features).moveInto(image))
    return kernel.op->emitOpError()
           << "cannot be compiled: " << toString(std::move(error));
  return success();
}

static FailureOr<program::Code> compileForCpu(ArrayRef<Kernel> kernels,
                                              bool portable) {
  Operation *first = kernels.front().op;
  program::Code code;
  if (portable)
    code.cpuFeatures = getLeastFeatures();
  else if (llvm::Error error = getHostFeatures().moveInto(code.cpuFeatures))
    return emitError(first->getLoc(), toString(std::move(error)));

  code.kernels.resize(kernels.size());
  std::vector<std::vector<uint8_t>> images(kernels.size());
  if (failed(failableParallelForEachN(
          first->getContext(), 0, kernels.size(), [&](size_t i) {
            return compileForCpu(kernels[i], code.cpuFeatures, code.kernels[i],
                                 images[i]);
          })))
    return failure();

  for (auto [kernel, image] : llvm::zip_equal(code.kernels, images)) {
    kernel.entryOffset = llvm::alignTo(code.cpuImage.size(), kImageAlignment);
    code.cpuImage.resize(kernel.entryOffset);
    llvm::append_range(code.cpuImage, image);
  }
  return code;
}

static FailureOr<program::Code>
compileForCuda(ArrayRef<Kernel> kernels, ArrayRef<uint32_t> architectures) {
  Location loc = kernels.front().op->getLoc();
  OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
  program::Code code;
  for (const Kernel &kernel : kernels) {
    FailureOr<program::Kernel> emitted = emitCudaKernel(kernel, *module);
    if (failed(emitted))
      return failure();
    code.kernels.push_back(*emitted);
  }

  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> lowered =
      lowerToLlvm(*module, Target::Cuda, context);
  if (!lowered)
    return failure();
  if (llvm::Error error = compileCudaModule(*lowered, architectures)
                              .moveInto(code.cudaModules.emplace_back()))
    return emitError(loc, toString(std::move(error)));
  return code;
}

FailureOr<program::Code> oslo::compileKernels(ArrayRef<exec::KernelOp> ops,
                                              const CodegenOptions &options) {
  std::vector<Kernel> kernels;
  for (exec::KernelOp op : ops) {
    FailureOr<Kernel> kernel =
        Kernel::analyze(op, op.getSymName(), op.getInPlace());
    if (failed(kernel))
      return failure();
    kernels.push_back(std::move(*kernel));
  }
  if (kernels.empty())
    return program::Code();
  return options.target == Target::Cpu
             ? compileForCpu(kernels, options.portable)
             : compileForCuda(kernels, options.cudaArchitectures);
}
