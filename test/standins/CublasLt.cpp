//===- CublasLt.cpp - A stand-in for libcublasLt --------------------------===//
//
// Its one algorithm relies on all that the heuristic was promised. With
// OSLO_STANDIN_EPILOGUES=0, the heuristic finds none for an epilogue.
//
//===----------------------------------------------------------------------===//

#include "test/standins/Context.h"
#include "test/standins/Product.h"
#include "test/standins/Streams.h"
#include "test/standins/Support.h"

#include <cstring>
#include <numeric>

using namespace oslo::standins;

namespace {

constexpr uint32_t kFullAlignment = 256;

struct Context {};

struct Preference {
  uint64_t workspaceBytes = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  uint32_t a = kFullAlignment, b = a, c = a, d = a;
};

/// What lies in a `cublasLtMatmulAlgo_t`.
struct Algorithm {
  static constexpr uint32_t kMagic = 0x05105A16;

  uint32_t magic, epilogue;
  uint64_t workspaceBytes;
  /// Alignments.
  uint32_t a, b, c, d, bias, aux;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

Handles<cublasLtHandle_t, Context> contexts("cuBLASLt handle");
Handles<cublasLtMatrixLayout_t, Layout> layouts("matrix layout");
Handles<cublasLtMatmulDesc_t, Operation> operations("matmul descriptor");
Handles<cublasLtMatmulPreference_t, Preference> preferences("preference");

struct Field {
  template <std::integral T> Field(T &value) : data(&value), bytes(sizeof(T)) {}

  void *data;
  size_t bytes;
};
using Fields = std::map<int, Field>;

Fields fieldsOf(cublasLtMatrixLayout_t handle) {
  Layout &x = *layouts[handle];
  return {{CUBLASLT_MATRIX_LAYOUT_TYPE, x.type},
          {CUBLASLT_MATRIX_LAYOUT_ORDER, x.order},
          {CUBLASLT_MATRIX_LAYOUT_ROWS, x.rows},
          {CUBLASLT_MATRIX_LAYOUT_COLS, x.columns},
          {CUBLASLT_MATRIX_LAYOUT_LD, x.leading},
          {CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, x.batch},
          {CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, x.stride}};
}

Fields fieldsOf(cublasLtMatmulDesc_t handle) {
  Operation &x = *operations[handle];
  return {{CUBLASLT_MATMUL_DESC_TRANSA, x.transposeA},
          {CUBLASLT_MATMUL_DESC_TRANSB, x.transposeB},
          {CUBLASLT_MATMUL_DESC_EPILOGUE, x.epilogue},
          {CUBLASLT_MATMUL_DESC_BIAS_POINTER, x.bias},
          {CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, x.biasType},
          {CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, x.biasStride},
          {CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, x.aux},
          {CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, x.auxLeading},
          {CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE, x.auxStride}};
}

Fields fieldsOf(cublasLtMatmulPreference_t handle) {
  Preference &x = *preferences[handle];
  return {{CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, x.workspaceBytes},
          {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, x.reductions},
          {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, x.a},
          {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, x.b},
          {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, x.c},
          {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, x.d}};
}

void *findField(auto handle, int attribute, size_t bytes) {
  Fields fields = fieldsOf(handle);
  require(fields.contains(attribute), "cuBLASLt's attribute ", attribute,
          " is not modelled");
  Field field = fields.at(attribute);
  require(field.bytes == bytes, "cuBLASLt's attribute ", attribute, " has ",
          field.bytes, " bytes, not ", bytes);
  return field.data;
}

cublasStatus_t set(auto handle, int attribute, const void *value,
                   size_t bytes) {
  std::memcpy(findField(handle, attribute, bytes), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t get(auto handle, int attribute, void *value, size_t bytes,
                   size_t *written) {
  std::memcpy(value, findField(handle, attribute, bytes), bytes);
  if (written)
    *written = bytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t destroy(auto &handles, auto handle) {
  handles.remove(handle);
  return CUBLAS_STATUS_SUCCESS;
}

Product describe(cublasLtHandle_t library, cublasLtMatmulDesc_t operation,
                 cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                 cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d) {
  currentGpu();
  contexts[library];
  Product product{*operations[operation],
                  {"cuBLASLt's A", *layouts[a]},
                  {"cuBLASLt's B", *layouts[b]},
                  {"cuBLASLt's C", *layouts[c]},
                  {"cuBLASLt's D", *layouts[d]}};
  product.checkShapes();
  return product;
}

} // namespace

const char *cublasLtGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_SUCCESS
             ? "success"
             : "the requested functionality is not supported";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
  currentGpu();
  *handle = contexts.add();
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return destroy(contexts, handle);
}

//===----------------------------------------------------------------------===//
// Descriptors
//===----------------------------------------------------------------------===//

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *handle,
                                          cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  *handle = layouts.add(
      std::make_shared<Layout>(Layout{type, rows, columns, leading}));
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) {
  return destroy(layouts, handle);
}

cublasStatus_t
cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                 cublasLtMatrixLayoutAttribute_t attribute,
                                 const void *value, size_t bytes) {
  return set(handle, attribute, value, bytes);
}

cublasStatus_t
cublasLtMatrixLayoutGetAttribute(cublasLtMatrixLayout_t handle,
                                 cublasLtMatrixLayoutAttribute_t attribute,
                                 void *value, size_t bytes, size_t *written) {
  return get(handle, attribute, value, bytes, written);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *handle,
                                        cublasComputeType_t computeType,
                                        cudaDataType_t scaleType) {
  require(computeType == CUBLAS_COMPUTE_32F && scaleType == CUDA_R_32F,
          "only products that are summed and scaled in f32 are modelled");
  *handle = operations.add();
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) {
  return destroy(operations, handle);
}

cublasStatus_t
cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                               cublasLtMatmulDescAttributes_t attribute,
                               const void *value, size_t bytes) {
  return set(handle, attribute, value, bytes);
}

cublasStatus_t
cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *handle) {
  *handle = preferences.add();
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t
cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) {
  return destroy(preferences, handle);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(
    cublasLtMatmulPreference_t handle,
    cublasLtMatmulPreferenceAttributes_t attribute, const void *value,
    size_t bytes) {
  return set(handle, attribute, value, bytes);
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t library, cublasLtMatmulDesc_t handle,
    cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
    cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
    cublasLtMatmulPreference_t preference, int wanted,
    cublasLtMatmulHeuristicResult_t results[], int *found) {
  // Small, as each product poisons it.
  constexpr uint64_t kWorkspaceBytes = 4096;
  require(wanted > 0, "the heuristic is asked for ", wanted, " algorithms");
  Product product = describe(library, handle, a, b, c, d);
  const Operation &operation = product.operation;
  *found = 0;
  if (!product.isOffered() ||
      (operation.epilogue != CUBLASLT_EPILOGUE_DEFAULT &&
       readVariable("OSLO_STANDIN_EPILOGUES") == "0"))
    return CUBLAS_STATUS_NOT_SUPPORTED;

  const Preference &promised = *preferences[preference];
  Algorithm algorithm{Algorithm::kMagic,
                      operation.epilogue,
                      std::min(promised.workspaceBytes, kWorkspaceBytes),
                      promised.a,
                      promised.b,
                      promised.c,
                      promised.d,
                      uint32_t(std::gcd(operation.bias, kFullAlignment)),
                      uint32_t(std::gcd(operation.aux, kFullAlignment))};
  results[0] = {};
  results[0].workspaceSize = algorithm.workspaceBytes;
  std::memcpy(&results[0].algo, &algorithm, sizeof(algorithm));
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t
cublasLtMatmul(cublasLtHandle_t library, cublasLtMatmulDesc_t operation,
               const void *alpha, const void *a, cublasLtMatrixLayout_t aLayout,
               const void *b, cublasLtMatrixLayout_t bLayout, const void *beta,
               const void *c, cublasLtMatrixLayout_t cLayout, void *d,
               cublasLtMatrixLayout_t dLayout,
               const cublasLtMatmulAlgo_t *chosen, void *workspace,
               size_t workspaceBytes, cudaStream_t stream) {
  Product product =
      describe(library, operation, aLayout, bLayout, cLayout, dLayout);
  Algorithm algorithm{};
  if (chosen)
    std::memcpy(&algorithm, chosen, sizeof(algorithm));
  require(algorithm.magic == Algorithm::kMagic && product.isOffered() &&
              algorithm.epilogue == product.operation.epilogue,
          "the heuristic did not choose this algorithm for such a product");
  require(workspaceBytes >= algorithm.workspaceBytes, "the algorithm needs ",
          algorithm.workspaceBytes, " bytes of workspace, but has ",
          workspaceBytes);

  auto bind = [](Operand &operand, const void *pointer, uint64_t alignment) {
    operand.address = addressOf(pointer);
    operand.alignment = alignment;
  };
  bind(product.a, a, algorithm.a);
  bind(product.b, b, algorithm.b);
  bind(product.c, c, algorithm.c);
  bind(product.d, d, algorithm.d);
  product.biasAlignment = algorithm.bias;
  product.auxAlignment = algorithm.aux;
  product.alpha = *static_cast<const float *>(alpha);
  product.beta = *static_cast<const float *>(beta);
  Access scratch{addressOf(workspace), workspaceBytes, kFullAlignment,
                 "cuBLASLt's workspace"};
  enqueue(stream, [=] {
    if (scratch.bytes != 0)
      std::memset(resolve(scratch), kPoison, algorithm.workspaceBytes);
    product.run();
    return true;
  });
  return CUBLAS_STATUS_SUCCESS;
}
