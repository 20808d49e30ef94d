//===- Product.cpp - What one call of cuBLASLt computes -------------------===//

#include "test/standins/Product.h"

#include "test/standins/Elements.h"
#include "test/standins/Support.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace oslo::standins {
namespace {

using Values = std::vector<double>;

constexpr uint32_t kAux = CUBLASLT_EPILOGUE_GELU_AUX ^ CUBLASLT_EPILOGUE_GELU;
constexpr uint32_t kBiasGrad =
    CUBLASLT_EPILOGUE_DGELU_BGRAD ^ CUBLASLT_EPILOGUE_DGELU;

const ElementType &elementTypeOf(const Layout &layout) {
  static const std::map<uint32_t, ElementType> types{
      {CUDA_R_32F, kF32}, {CUDA_R_16BF, kBF16}, {CUDA_R_16F, kF16}};
  require(types.contains(layout.type), "cuBLASLt's data type ", layout.type,
          " is not modelled");
  return types.at(layout.type);
}

/// Calls `visit(element, index)`, where `index` is the element's place in the
/// dense column-major matrix, or in its transpose.
void forEachElement(const Operand &operand, int32_t matrix, bool transposes,
                    auto visit) {
  const Layout &layout = operand.layout;
  uint64_t width = elementTypeOf(layout).bytes;
  std::byte *data = resolve(operand.extent()) + matrix * layout.stride * width;
  for (uint64_t j = 0; j < layout.columns; ++j)
    for (uint64_t i = 0; i < layout.rows; ++i)
      visit(data + (i + j * layout.leading) * width,
            transposes ? j + i * layout.columns : i + j * layout.rows);
}

Values load(const Operand &operand, int32_t matrix, bool transposes = false) {
  const ElementType &type = elementTypeOf(operand.layout);
  Values values(operand.layout.rows * operand.layout.columns);
  forEachElement(operand, matrix, transposes,
                 [&](std::byte *at, uint64_t i) { values[i] = type.load(at); });
  return values;
}

void store(const Operand &operand, int32_t matrix, const Values &values) {
  const ElementType &type = elementTypeOf(operand.layout);
  forEachElement(operand, matrix, /*transposes=*/false,
                 [&](std::byte *at, uint64_t i) { type.store(at, values[i]); });
}

Values sumColumns(const Values &matrix, uint64_t rows) {
  Values sums(rows);
  for (uint64_t i = 0; i < matrix.size(); ++i)
    sums[i % rows] += matrix[i];
  return sums;
}

/// The tanh form, and its slope.
std::pair<double, double> gelu(double x) {
  constexpr double kScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = 0.044715;
  double t = std::tanh(kScale * (x + kCubic * x * x * x));
  return {x * (1 + t) / 2,
          (1 + t + x * (1 - t * t) * kScale * (1 + 3 * kCubic * x * x)) / 2};
}

void checkLayout(const Operand &operand, int32_t batch) {
  const Layout &layout = operand.layout;
  require(layout.order == CUBLASLT_ORDER_COL && layout.stride >= 0 &&
              layout.rows != 0 && layout.columns != 0,
          operand.name,
          " is not modelled: it is empty, not column-major, or "
          "has a negative stride");
  require(layout.leading >= int64_t(layout.rows), operand.name, " has ",
          layout.rows, " rows, but a leading dimension of ", layout.leading);
  require(layout.batch == batch && batch > 0, operand.name, " has a batch of ",
          layout.batch, ", but D has one of ", batch);
}

std::pair<uint64_t, uint64_t> shapeOf(const Operand &operand,
                                      int32_t operation = CUBLAS_OP_N) {
  const Layout &layout = operand.layout;
  return operation == CUBLAS_OP_N ? std::pair(layout.rows, layout.columns)
                                  : std::pair(layout.columns, layout.rows);
}

} // namespace

Access Operand::extent() const {
  uint64_t width = elementTypeOf(layout).bytes;
  uint64_t elements = (layout.batch - 1) * layout.stride +
                      (layout.columns - 1) * layout.leading + layout.rows;
  return {address, elements * width, std::max(alignment, width), name};
}

Operand Product::bias() const {
  uint64_t rows =
      has(CUBLASLT_EPILOGUE_BGRADB) ? d.layout.columns : d.layout.rows;
  uint32_t type = operation.biasType < 0 ? d.layout.type : operation.biasType;
  return {"cuBLASLt's bias",
          {type, rows, 1, int64_t(rows), CUBLASLT_ORDER_COL, d.layout.batch,
           operation.biasStride},
          operation.bias,
          biasAlignment};
}

Operand Product::aux() const {
  Layout layout = d.layout;
  layout.leading = operation.auxLeading;
  layout.stride = operation.auxStride;
  return {"cuBLASLt's aux buffer", layout, operation.aux, auxAlignment};
}

void Product::checkShapes() const {
  for (const Operand &operand : {a, b, c, d})
    checkLayout(operand, d.layout.batch);
  auto [m, k] = shapeOf(a, operation.transposeA);
  auto [depth, n] = shapeOf(b, operation.transposeB);
  require(k == depth && shapeOf(d) == std::pair(m, n) &&
              shapeOf(c) == shapeOf(d),
          "cuBLASLt cannot multiply ", m, 'x', k, " by ", depth, 'x', n,
          " into a C of ", c.layout.rows, 'x', c.layout.columns, " and a D of ",
          d.layout.rows, 'x', d.layout.columns);
  if (!has(kAux))
    return;
  checkLayout(aux(), d.layout.batch);
  require(operation.auxLeading % 8 == 0 && operation.auxStride % 8 == 0,
          "the leading dimension and the stride of cuBLASLt's aux buffer must "
          "be divisible by 8");
}

bool Product::isOffered() const {
  uint32_t input = a.layout.type, output = d.layout.type;
  bool hasBitMask =
      has(CUBLASLT_EPILOGUE_RELU_AUX) || has(CUBLASLT_EPILOGUE_DRELU);
  return b.layout.type == input && c.layout.type == output &&
         (output == input || output == CUDA_R_32F) &&
         bias().layout.type == output && !hasBitMask;
}

void Product::runEpilogue(int32_t matrix, Values &sums) const {
  uint64_t rows = d.layout.rows;
  if (has(CUBLASLT_EPILOGUE_BIAS)) {
    Values terms = load(bias(), matrix);
    for (uint64_t i = 0; i < sums.size(); ++i)
      sums[i] += terms[i % rows];
  }
  if (has(CUBLASLT_EPILOGUE_GELU_AUX))
    store(aux(), matrix, sums);
  Values inputs = has(CUBLASLT_EPILOGUE_DGELU) ? load(aux(), matrix) : Values();
  for (uint64_t i = 0; i < sums.size(); ++i) {
    if (has(CUBLASLT_EPILOGUE_RELU))
      sums[i] = std::fmax(sums[i], 0);
    if (has(CUBLASLT_EPILOGUE_GELU))
      sums[i] = gelu(sums[i]).first;
    if (has(CUBLASLT_EPILOGUE_DGELU))
      sums[i] *= gelu(inputs[i]).second;
  }
  if (has(kBiasGrad))
    store(bias(), matrix, sumColumns(sums, rows));
}

void Product::run() const {
  require(!d.extent().overlaps(a.extent()) && !d.extent().overlaps(b.extent()),
          "cuBLASLt's D overlaps A or B");
  require(beta == 0 || !d.extent().overlaps(c.extent()) ||
              (c.address == d.address && c.layout.leading == d.layout.leading &&
               c.layout.stride == d.layout.stride),
          "cuBLASLt's D overlaps C, but is not the same matrix");
  auto [m, n] = shapeOf(d);
  for (int32_t matrix = 0; matrix < d.layout.batch; ++matrix) {
    // Of m x k and n x k elements.
    Values left = load(a, matrix, operation.transposeA != CUBLAS_OP_N);
    Values right = load(b, matrix, operation.transposeB == CUBLAS_OP_N);
    Values sums = beta == 0 ? Values(m * n) : load(c, matrix);
    for (double &sum : sums)
      sum *= beta;
    for (uint64_t j = 0; j < n; ++j)
      for (uint64_t k = 0; k < left.size() / m; ++k) {
        double factor = alpha * right[j + k * n];
        for (uint64_t i = 0; i < m; ++i)
          sums[i + j * m] += left[i + k * m] * factor;
      }
    runEpilogue(matrix, sums);
    store(d, matrix, sums);
    if (has(CUBLASLT_EPILOGUE_BGRADA))
      store(bias(), matrix, sumColumns(left, m));
    if (has(CUBLASLT_EPILOGUE_BGRADB))
      store(bias(), matrix, sumColumns(right, n));
  }
}

} // namespace oslo::standins
