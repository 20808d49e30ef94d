//===- Faults.cpp - Bugs to plant in a runtime ----------------------------===//
//
// This library lies between the runtime and the stand-ins, and spoils the calls
// that OSLO_PLANTED_FAULT names, to show that the stand-ins bring them to
// light.
//
//===----------------------------------------------------------------------===//

#include <cublasLt.h>
#include <cuda.h>

#include <cstdlib>
#include <dlfcn.h>
#include <string_view>

#define NEXT(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

static bool isPlanted(std::string_view fault) {
  const char *planted = std::getenv("OSLO_PLANTED_FAULT");
  return planted && planted == fault;
}

/// The runtime makes it first.
static CUstream computeStream = nullptr;

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  CUresult status = NEXT(cuStreamCreate)(stream, flags);
  if (!computeStream)
    computeStream = *stream;
  return status;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  if (isPlanted(stream == computeStream ? "compute-does-not-wait"
                                        : "copies-do-not-wait"))
    return CUDA_SUCCESS;
  return NEXT(cuStreamWaitEvent)(stream, event, flags);
}

static bool isSquare(cublasLtMatrixLayout_t layout) {
  uint64_t rows = 0, columns = 0;
  cublasLtMatrixLayoutGetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_ROWS, &rows,
                                   sizeof(rows), nullptr);
  cublasLtMatrixLayoutGetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_COLS,
                                   &columns, sizeof(columns), nullptr);
  return rows == columns;
}

cublasStatus_t
cublasLtMatmul(cublasLtHandle_t library, cublasLtMatmulDesc_t operation,
               const void *alpha, const void *a, cublasLtMatrixLayout_t aLayout,
               const void *b, cublasLtMatrixLayout_t bLayout, const void *beta,
               const void *c, cublasLtMatrixLayout_t cLayout, void *d,
               cublasLtMatrixLayout_t dLayout,
               const cublasLtMatmulAlgo_t *algorithm, void *workspace,
               size_t workspaceBytes, cudaStream_t stream) {
  // Only a square operand gets past the check of shapes.
  if (isPlanted("transposed-operand") && isSquare(aLayout)) {
    int32_t transposed = CUBLAS_OP_T;
    cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA,
                                   &transposed, sizeof(transposed));
  }
  return NEXT(cublasLtMatmul)(library, operation, alpha, a, aLayout, b, bLayout,
                              beta, c, cLayout, d, dLayout, algorithm,
                              workspace, workspaceBytes, stream);
}
