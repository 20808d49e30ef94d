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
#include <set>
#include <string_view>
#include <utility>

#define NEXT(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

static bool isPlanted(std::string_view fault) {
  const char *planted = std::getenv("OSLO_PLANTED_FAULT");
  return planted && planted == fault;
}

/// The runtime makes this one first, and only those that communicate urgent.
static CUstream computeStream = nullptr;
static std::set<CUstream> communicationStreams;
/// Its first communication blocks, and all that do so end in the same event.
static CUevent blockingEvent = nullptr;
/// Those whose latest record ends communication that does not block.
static std::set<CUevent> overlappedEvents;
/// Ranks agree between steps just after a copy in the kernels' stream. Spoiling
/// that would part their ways, and not their numbers.
static bool followsCopy = false;

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes,
                       CUstream stream) {
  followsCopy |= stream == computeStream;
  return NEXT(cuMemcpyAsync)(to, from, bytes, stream);
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags,
                                    int priority) {
  CUresult status = NEXT(cuStreamCreateWithPriority)(stream, flags, priority);
  if (!computeStream)
    computeStream = *stream;
  if (priority < 0)
    communicationStreams.insert(*stream);
  return status;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  if (communicationStreams.contains(stream) && event != blockingEvent)
    overlappedEvents.insert(event);
  else
    overlappedEvents.erase(event);
  return NEXT(cuEventRecord)(event, stream);
}

/// The fault that drops this wait, if any.
static std::string_view faultOf(CUstream stream, CUevent event) {
  if (communicationStreams.contains(stream) &&
      std::exchange(followsCopy, false))
    return "";
  if (stream != computeStream)
    return communicationStreams.contains(stream) ? "communication-does-not-wait"
                                                 : "copies-do-not-wait";
  if (!blockingEvent && overlappedEvents.contains(event))
    blockingEvent = event;
  if (event == blockingEvent)
    return "";
  return overlappedEvents.contains(event) ? "communication-is-not-awaited"
                                          : "copies-are-not-awaited";
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  if (isPlanted(faultOf(stream, event)))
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
