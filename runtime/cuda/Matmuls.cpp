//===- Matmuls.cpp - Matrix products by cuBLASLt --------------------------===//
//
// cuBLASLt is column-major, and sees each of our row-major matrices as its
// transpose. So C = A * B is asked of it as C' = B' * A': our B is its A, our A
// is its B, and each keeps its own transpose flag. Our C is its D, an addend is
// its C, and a bias for each of our columns is one for each of its rows.
//
//===----------------------------------------------------------------------===//

#include "runtime/cuda/Matmuls.h"

#include "runtime/program/Names.h"
#include "runtime/support/Text.h"

#include <cublasLt.h>

#include <numeric>

namespace oslo::runtime::cuda {

using program::DType;
using program::MatmulShape;

template <> void check(cublasStatus_t status, const char *call);

namespace {

struct CublasLt {
  SharedLibrary library{concat("libcublasLt.so.", CUBLAS_VER_MAJOR),
                        "install the CUDA toolkit, and set CUDA_HOME or "
                        "LD_LIBRARY_PATH"};
  OSLO_ENTRY_POINT(cublasLtCreate);
  OSLO_ENTRY_POINT(cublasLtDestroy);
  OSLO_ENTRY_POINT(cublasLtGetStatusString);
  OSLO_ENTRY_POINT(cublasLtMatrixLayoutCreate);
  OSLO_ENTRY_POINT(cublasLtMatrixLayoutDestroy);
  OSLO_ENTRY_POINT(cublasLtMatrixLayoutSetAttribute);
  OSLO_ENTRY_POINT(cublasLtMatmulDescCreate);
  OSLO_ENTRY_POINT(cublasLtMatmulDescDestroy);
  OSLO_ENTRY_POINT(cublasLtMatmulDescSetAttribute);
  OSLO_ENTRY_POINT(cublasLtMatmulPreferenceCreate);
  OSLO_ENTRY_POINT(cublasLtMatmulPreferenceDestroy);
  OSLO_ENTRY_POINT(cublasLtMatmulPreferenceSetAttribute);
  OSLO_ENTRY_POINT(cublasLtMatmulAlgoGetHeuristic);
  OSLO_ENTRY_POINT(cublasLtMatmul);
};

const CublasLt &cublas() {
  static const CublasLt instance;
  return instance;
}

/// `Value` must be the very type that cublasLt.h gives for the attribute.
template <typename Value>
void setAttribute(const auto &setter, const auto &object, auto attribute,
                  std::type_identity_t<Value> value) {
  setter(object.get(), attribute, &value, sizeof(value));
}

cudaDataType floatTypeOf(DType type) {
  switch (type) {
  case DType::F32:
    return CUDA_R_32F;
  case DType::BF16:
    return CUDA_R_16BF;
  case DType::F16:
    return CUDA_R_16F;
  default:
    fail("a matrix product on CUDA needs floats, but found integers");
  }
}

/// A batch of dense row-major matrices.
struct Operand {
  Owned<cublasLtMatrixLayout_t> layout;
  /// Of every matrix in the batch, and of every row.
  uint32_t alignment, rowAlignment;

  Operand(DType type, int64_t batch, int64_t rows, int64_t columns,
          bool transposed) {
    if (transposed)
      std::swap(rows, columns);
    cublasLtMatrixLayout_t created = nullptr;
    cublas().cublasLtMatrixLayoutCreate(&created, floatTypeOf(type), columns,
                                        rows, /*ld=*/columns);
    layout = {created, cublas().cublasLtMatrixLayoutDestroy.unchecked};

    int64_t stride = batch > 1 ? rows * columns : 0;
    const auto &set = cublas().cublasLtMatrixLayoutSetAttribute;
    setAttribute<int32_t>(set, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                          batch);
    setAttribute<int64_t>(set, layout,
                          CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stride);
    alignment = std::gcd(program::kAlignment, stride * byteWidth(type));
    rowAlignment = std::gcd(program::kAlignment, columns * byteWidth(type));
  }
};

Owned<cublasLtMatmulDesc_t> makeOperation(const MatmulShape &shape) {
  // Plain 32F never rounds f32 operands to TF32.
  cublasLtMatmulDesc_t created = nullptr;
  cublas().cublasLtMatmulDescCreate(&created, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  Owned<cublasLtMatmulDesc_t> operation(
      created, cublas().cublasLtMatmulDescDestroy.unchecked);

  const auto &set = cublas().cublasLtMatmulDescSetAttribute;
  setAttribute<int32_t>(set, operation, CUBLASLT_MATMUL_DESC_TRANSA,
                        shape.transposeB ? CUBLAS_OP_T : CUBLAS_OP_N);
  setAttribute<int32_t>(set, operation, CUBLASLT_MATMUL_DESC_TRANSB,
                        shape.transposeA ? CUBLAS_OP_T : CUBLAS_OP_N);
  return operation;
}

void setBias(const Owned<cublasLtMatmulDesc_t> &operation, const void *bias) {
  setAttribute<const void *>(cublas().cublasLtMatmulDescSetAttribute, operation,
                             CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
}

/// The ways to split a sum that keep its parts in f32.
uint32_t exactReductions(const MatmulShape &shape) {
  return shape.resultType == DType::F32
             ? CUBLASLT_REDUCTION_SCHEME_MASK
             : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
}

} // namespace

template <> void check(cublasStatus_t status, const char *call) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail(call, " failed in cuBLASLt: ",
         cublas().cublasLtGetStatusString.unchecked(status));
}

const SharedLibrary &loadCublasLt() { return cublas().library; }

struct Matmuls::Plan {
  std::string name;
  bool accumulate;
  Operand a, b, c;
  Owned<cublasLtMatmulDesc_t> operation;
  /// Empty if cuBLASLt has none.
  std::optional<cublasLtMatmulAlgo_t> algorithm;

  Plan(const MatmulShape &shape, std::string name)
      : name(std::move(name)), accumulate(shape.accumulate),
        a(shape.operandType, shape.batch, shape.m, shape.k, shape.transposeA),
        b(shape.operandType, shape.batch, shape.k, shape.n, shape.transposeB),
        c(shape.resultType, shape.batch, shape.m, shape.n,
          /*transposed=*/false),
        operation(makeOperation(shape)) {}

  /// The heuristic reads the alignment of the bias from its address, and every
  /// buffer is aligned as `example` is.
  void addBias(const void *example) const {
    setAttribute<uint32_t>(cublas().cublasLtMatmulDescSetAttribute, operation,
                           CUBLASLT_MATMUL_DESC_EPILOGUE,
                           CUBLASLT_EPILOGUE_BIAS);
    setBias(operation, example);
  }

  void chooseAlgorithm(const MatmulShape &shape, cublasLtHandle_t handle) {
    cublasLtMatmulHeuristicResult_t choice{};
    int found = 0;
    cublasStatus_t status = cublas().cublasLtMatmulAlgoGetHeuristic.unchecked(
        handle, operation.get(), b.layout.get(), a.layout.get(), c.layout.get(),
        c.layout.get(), makePreference(shape).get(), /*requestedAlgoCount=*/1,
        &choice, &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED)
      return;
    check(status, name.c_str());
    if (found > 0)
      algorithm = choice.algo;
  }

  Owned<cublasLtMatmulPreference_t>
  makePreference(const MatmulShape &shape) const {
    cublasLtMatmulPreference_t created = nullptr;
    cublas().cublasLtMatmulPreferenceCreate(&created);
    Owned<cublasLtMatmulPreference_t> preference(
        created, cublas().cublasLtMatmulPreferenceDestroy.unchecked);

    const auto &set = cublas().cublasLtMatmulPreferenceSetAttribute;
    setAttribute<uint64_t>(set, preference,
                           CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                           program::kCudaWorkspaceBytes);
    for (auto [attribute, value] :
         {std::pair{CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                    exactReductions(shape)},
          {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, b.alignment},
          {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, a.alignment},
          {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, c.alignment},
          {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, c.alignment}})
      setAttribute<uint32_t>(set, preference, attribute, value);
    return preference;
  }
};

Matmuls::Matmuls(Queue &queue, std::byte *workspace)
    : queue(queue), workspace(workspace) {
  cublasLtHandle_t created = nullptr;
  cublas().cublasLtCreate(&created);
  handle = {created, cublas().cublasLtDestroy.unchecked};
}

Matmuls::~Matmuls() = default;

const Matmuls::Plan &Matmuls::prepare(const Problem &problem) {
  std::unique_ptr<Plan> &plan = plans[problem];
  if (plan)
    return *plan;
  plan = std::make_unique<Plan>(problem.shape,
                                concat(describe(problem.shape),
                                       problem.hasBias ? " +bias" : "",
                                       problem.hasAddend ? " +addend" : ""));
  if (problem.hasBias)
    plan->addBias(workspace);
  plan->chooseAlgorithm(problem.shape, handle.get());
  return *plan;
}

/// The number of rows depends on the data, so these plans are not kept.
/// cuBLASLt caches its own choices.
Matmuls::Plan Matmuls::planRun(const MatmulShape &grouped, int64_t rows,
                               bool accumulate) {
  MatmulShape shape = grouped;
  shape.batch = 1;
  (shape.transposeA ? shape.k : shape.m) = rows;
  shape.accumulate = accumulate;
  Plan plan(shape, "grouped " + describe(grouped));
  for (Operand *operand : {&plan.a, &plan.b, &plan.c})
    operand->alignment = operand->rowAlignment;
  plan.chooseAlgorithm(shape, handle.get());
  if (!plan.algorithm)
    fail("cuBLASLt has no algorithm for ", rows, " rows of a ", plan.name);
  return plan;
}

void Matmuls::runGrouped(const MatmulShape &shape, const void *a, const void *b,
                         void *c, std::span<const int32_t> groups) {
  bool sumsRows = shape.transposeA;
  uint64_t aBytes =
      (sumsRows ? shape.m : shape.k) * byteWidth(shape.operandType);
  uint64_t bBytes =
      (sumsRows ? 1 : shape.k) * shape.n * byteWidth(shape.operandType);
  uint64_t cBytes =
      (sumsRows ? shape.m : 1) * shape.n * byteWidth(shape.resultType);
  std::vector<bool> hasSum(shape.batch, shape.accumulate);
  for (size_t row = 0, end = 0; row < groups.size(); row = end) {
    int32_t group = groups[row];
    while (end < groups.size() && groups[end] == group)
      ++end;
    if (group < 0 || group >= shape.batch)
      continue;
    Plan plan = planRun(shape, int64_t(end - row), hasSum[group]);
    submit(plan, static_cast<const std::byte *>(a) + row * aBytes,
           static_cast<const std::byte *>(b) +
               (sumsRows ? row : group) * bBytes,
           static_cast<std::byte *>(c) + (sumsRows ? group : row) * cBytes);
    if (sumsRows)
      hasSum[group] = true;
  }
  for (int64_t group = 0; sumsRows && group < shape.batch; ++group)
    if (!hasSum[group])
      queue.submit([&](CUstream stream) {
        driver().cuMemsetD8Async(addressOf(c) + group * cBytes, 0, cBytes,
                                 stream);
      });
}

void Matmuls::prepare(const program::Matmul &matmul) {
  // Fails at load for what the library lacks, and not in some later step.
  if (matmul.groups) {
    planRun(matmul.shape, /*rows=*/1, matmul.shape.accumulate);
    return;
  }
  if (const Plan &plain = prepare(Problem{matmul.shape}); !plain.algorithm)
    fail("cuBLASLt has no algorithm for ", plain.name);
  if (matmul.epilogue)
    prepare(Problem{matmul.shape, matmul.epilogue->bias.has_value(),
                    matmul.epilogue->addend.has_value()});
}

bool Matmuls::run(const MatmulShape &shape, const void *a, const void *b,
                  void *c, const void *bias, const void *addend) {
  return submit(*plans.at({shape, bias != nullptr, addend != nullptr}), a, b, c,
                bias, addend);
}

bool Matmuls::submit(Plan &plan, const void *a, const void *b, void *c,
                     const void *bias, const void *addend) {
  if (!plan.algorithm)
    return false;
  if (bias)
    setBias(plan.operation, bias);
  const float alpha = 1, beta = plan.accumulate || addend ? 1 : 0;
  queue.submit([&](CUstream stream) {
    cublasStatus_t status = cublas().cublasLtMatmul.unchecked(
        handle.get(), plan.operation.get(), &alpha, b, plan.b.layout.get(), a,
        plan.a.layout.get(), &beta, addend ? addend : c, plan.c.layout.get(), c,
        plan.c.layout.get(), &*plan.algorithm, workspace,
        program::kCudaWorkspaceBytes, stream);
    // The heuristic does not see every limit of an epilogue.
    if (status == CUBLAS_STATUS_NOT_SUPPORTED && (bias || addend))
      plan.algorithm.reset();
    else
      check(status, plan.name.c_str());
  });
  return plan.algorithm.has_value();
}

} // namespace oslo::runtime::cuda
