//===- CublasLtTest.cpp - The rules and epilogues of cuBLASLt's stand-in --===//

#include "test/standins/StandinTest.h"

#include <cublasLt.h>

namespace oslo::standins {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

/// D = A B = [[-1, -2], [1, 2]], with a column of A and a row of B.
class CublasLt : public StandinTest {
protected:
  CublasLt() {
    cublasLtCreate(&library);
    cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatmulPreferenceCreate(&preference);
  }

  static cublasLtMatrixLayout_t layoutOf(int rows, int columns, int leading) {
    cublasLtMatrixLayout_t layout = nullptr;
    cublasLtMatrixLayoutCreate(&layout, CUDA_R_32F, rows, columns, leading);
    return layout;
  }

  void set(cublasLtMatmulDescAttributes_t attribute, auto value) {
    cublasLtMatmulDescSetAttribute(operation, attribute, &value, sizeof(value));
  }

  Floats multiply(cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
    cublasLtMatmulHeuristicResult_t choice{};
    int found = 0;
    cublasLtMatmulAlgoGetHeuristic(library, operation, aLayout, bLayout,
                                   dLayout, dLayout, preference, 1, &choice,
                                   &found);
    if (found == 0)
      return {};
    float one = 1, zero = 0;
    cublasLtMatmul(library, operation, &one, a, aLayout, b, bLayout, &zero, d,
                   dLayout, d, dLayout, &choice.algo, nullptr, 0, stream);
    return download(d, 4);
  }

  cublasLtHandle_t library = nullptr;
  cublasLtMatmulDesc_t operation = nullptr;
  cublasLtMatmulPreference_t preference = nullptr;
  cublasLtMatrixLayout_t aLayout = layoutOf(2, 1, 2),
                         bLayout = layoutOf(1, 2, 1),
                         dLayout = layoutOf(2, 2, 2);
  float *a = upload({-1, 1}), *b = upload({1, 2}), *d = allocate(4);
};

TEST_F(CublasLt, AddsABiasToEachColumn) {
  EXPECT_THAT(multiply(), ElementsAre(-1, 1, -2, 2));
  set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, upload({1.5, 10}));
  EXPECT_THAT(multiply(CUBLASLT_EPILOGUE_BIAS), ElementsAre(0.5, 11, -0.5, 12));
  EXPECT_THAT(multiply(CUBLASLT_EPILOGUE_RELU_BIAS),
              ElementsAre(0.5, 11, 0, 12));
}

TEST_F(CublasLt, SumsTheGradientOfABias) {
  float *gradient = allocate(2);
  set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, gradient);
  multiply(CUBLASLT_EPILOGUE_BGRADA);
  EXPECT_THAT(download(gradient, 2), ElementsAre(-1, 1));
  multiply(CUBLASLT_EPILOGUE_BGRADB);
  EXPECT_THAT(download(gradient, 2), ElementsAre(1, 2));
}

TEST_F(CublasLt, AppliesGeluAndItsSlope) {
  float *gradient = allocate(2);
  set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, gradient);
  set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, allocate(16));
  set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, int64_t{2});
  EXPECT_REFUSED(multiply(CUBLASLT_EPILOGUE_GELU_AUX), "divisible by 8");
  set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, int64_t{8});
  auto near = [](const Floats &values) {
    return Pointwise(FloatNear(1e-4), values);
  };
  EXPECT_THAT(multiply(CUBLASLT_EPILOGUE_GELU_AUX),
              near({-0.1588, 0.8412, -0.0454, 1.9546}));
  EXPECT_THAT(multiply(CUBLASLT_EPILOGUE_DGELU_BGRAD),
              near({0.0830, 1.0830, 0.1722, 2.1722}));
  EXPECT_THAT(download(gradient, 2), near({0.2552, 3.2552}));
}

TEST_F(CublasLt, CanOfferNoEpilogue) {
  setenv("OSLO_STANDIN_EPILOGUES", "0", /*overwrite=*/1);
  EXPECT_THAT(multiply(CUBLASLT_EPILOGUE_RELU), testing::IsEmpty());
  unsetenv("OSLO_STANDIN_EPILOGUES");
}

TEST_F(CublasLt, HoldsOperandsToThePromisedAlignment) {
  a = upload({0, -1, 1}) + 1;
  EXPECT_REFUSED(multiply(),
                 "A at offset 4 of a device allocation is not aligned to 256");
  uint32_t alignment = 4;
  cublasLtMatmulPreferenceSetAttribute(
      preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, &alignment,
      sizeof(alignment));
  EXPECT_THAT(multiply(), ElementsAre(-1, 1, -2, 2));
}

TEST_F(CublasLt, RefusesBadDescriptors) {
  EXPECT_REFUSED(set(CUBLASLT_MATMUL_DESC_TRANSA, int64_t{1}),
                 "has 4 bytes, not 8");
  EXPECT_REFUSED((set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T), multiply()),
                 "cannot multiply 1x2 by 1x2");
  EXPECT_REFUSED((aLayout = layoutOf(2, 1, 1), multiply()),
                 "a leading dimension of 1");
  EXPECT_REFUSED((a = d, multiply()), "D overlaps A");
}

} // namespace

} // namespace oslo::standins
