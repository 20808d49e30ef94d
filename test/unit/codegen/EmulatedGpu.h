//===- EmulatedGpu.h - CUDA kernels run on the host -------------*- C++ -*-===//

#ifndef OSLO_TEST_UNIT_CODEGEN_EMULATEDGPU_H
#define OSLO_TEST_UNIT_CODEGEN_EMULATEDGPU_H

#include "dialects/exec/ExecOps.h"
#include "runtime/program/Program.h"

namespace oslo::test {

/// Runs the NVVM IR of `kernel`, with a fiber for each thread of a block and
/// libm for libdevice. Each warp runs as far ahead as the barriers allow.
mlir::LogicalResult emulateCudaKernel(exec::KernelOp kernel,
                                      llvm::ArrayRef<void *> buffers,
                                      const program::Settings &settings);

} // namespace oslo::test

#endif // OSLO_TEST_UNIT_CODEGEN_EMULATEDGPU_H
