//===- Product.h - What one call of cuBLASLt computes -----------*- C++ -*-===//

#ifndef OSLO_TEST_STANDINS_PRODUCT_H
#define OSLO_TEST_STANDINS_PRODUCT_H

#include "test/standins/Memory.h"

#include <cublasLt.h>

#include <array>
#include <vector>

namespace oslo::standins {

// The fields of descriptors have the types and defaults of cublasLt.h.

struct Layout {
  uint32_t type;
  uint64_t rows, columns;
  int64_t leading;
  int32_t order = CUBLASLT_ORDER_COL, batch = 1;
  int64_t stride = 0;
};

struct Operation {
  int32_t transposeA = CUBLAS_OP_N, transposeB = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  uint64_t bias = 0, aux = 0;
  int32_t biasType = -1;
  int64_t biasStride = 0, auxLeading = 0, auxStride = 0;
};

/// A batch of column-major matrices on the device.
struct Operand {
  const char *name;
  Layout layout;
  uint64_t address = 0, alignment = 1;

  Access extent() const;
};

/// D = epilogue(alpha op(A) op(B) + beta C)
struct Product {
  Operation operation;
  Operand a, b, c, d;
  float alpha = 1, beta = 0;
  uint64_t biasAlignment = 1, auxAlignment = 1;

  /// Refuses descriptors that do not fit together.
  void checkShapes() const;
  /// Whether there is an algorithm for these types and this epilogue.
  bool isOffered() const;
  void run() const;

private:
  /// Whether the epilogue has all the bits of `part`.
  bool has(uint32_t part) const { return (operation.epilogue & part) == part; }
  Operand bias() const;
  Operand aux() const;
  void runEpilogue(int32_t matrix, std::vector<double> &sums) const;
};

} // namespace oslo::standins

#endif // OSLO_TEST_STANDINS_PRODUCT_H
