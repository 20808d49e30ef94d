//===- MatmulReference.cpp - A matrix product as plain loops --------------===//

#include "runtime/selftest/References.h"

#include <algorithm>

namespace oslo::runtime::selftest {

/// Calls `getElement` on some short runs of the elements of `c`.
static void compareRuns(Trial &trial, const Operand &c,
                        program::DType precision,
                        const std::function<double(int64_t)> &getElement) {
  constexpr int64_t kRun = 8;
  int64_t size = c.type.elements;
  auto expectRun = [&](int64_t run) {
    Expected expected{run * kRun, {}};
    for (int64_t i = run * kRun; i < std::min(size, (run + 1) * kRun); ++i)
      expected.values.emplace_back(getElement(i));
    return expected;
  };
  trial.compare("the result", c, sample((size + kRun - 1) / kRun, expectRun),
                toleranceOf(precision));
}

/// Runs of uneven lengths, with gaps, that visit each group twice. The last of
/// several groups has no row.
static std::vector<int32_t> makeGroups(int64_t rows, int64_t groups) {
  std::vector<int32_t> made;
  int64_t used = std::max<int64_t>(groups - 1, 1);
  for (int64_t run = 0; std::ssize(made) < rows; ++run) {
    made.insert(made.end(), rows / (2 * groups) + 1 + run % 3,
                int32_t(run % used));
    made.insert(made.end(), run % 2, -1);
  }
  made.resize(rows);
  return made;
}

void checkGroupedMatmul(Trial &trial, const program::MatmulShape &shape) {
  int64_t m = shape.m, n = shape.n, k = shape.k;
  bool sumsRows = shape.transposeA;
  std::vector<int32_t> groups = makeGroups(sumsRows ? k : m, shape.batch);
  const Operand &a = trial.add({shape.operandType, m * k});
  const Operand &b =
      trial.add({shape.operandType, (sumsRows ? 1 : shape.batch) * k * n});
  const Operand &c =
      trial.add({shape.resultType, (sumsRows ? shape.batch : 1) * m * n});
  const Operand &onDevice =
      trial.add({program::DType::I32, std::ssize(groups)});
  trial.device.upload(onDevice.onDevice, groups.data(), onDevice.bytes());
  trial.device.groupedMatmul(shape, a.onDevice, b.onDevice, c.onDevice,
                             onDevice.onDevice);

  compareRuns(trial, c, shape.operandType, [&](int64_t index) {
    int64_t row = index / n % m, column = index % n;
    int64_t group = sumsRows ? index / n / m : groups[row];
    double sum = shape.accumulate || group < 0 ? c[index] : 0;
    for (int64_t i = 0; group >= 0 && i < k; ++i) {
      int64_t at = shape.transposeB ? column * k + i : i * n + column;
      if (!sumsRows)
        sum += a[row * k + i] * b[group * k * n + at];
      else if (groups[i] == group)
        sum += a[i * m + row] * b[at];
    }
    return sum;
  });
}

void checkMatmul(Trial &trial, const program::Matmul &matmul, Route route,
                 const program::Settings &settings) {
  const program::MatmulShape &shape = matmul.shape;
  const std::optional<program::Epilogue> &epilogue = matmul.epilogue;
  int64_t m = shape.m, n = shape.n, k = shape.k;
  const Operand &a = trial.add({shape.operandType, shape.batch * m * k});
  const Operand &b = trial.add({shape.operandType, shape.batch * k * n});
  const Operand &c = trial.add({shape.resultType, shape.batch * m * n});
  const Operand *bias = nullptr, *addend = nullptr;
  if (epilogue && epilogue->bias)
    bias = &trial.add({shape.resultType, n});
  if (epilogue && epilogue->addend)
    addend = &trial.add(c.type);

  Device &device = trial.device;
  std::vector<void *> buffers{c.onDevice, bias ? bias->onDevice : nullptr,
                              addend ? addend->onDevice : nullptr, c.onDevice};
  if (route == Route::Plain) {
    device.matmul(shape, a.onDevice, b.onDevice, c.onDevice);
    std::erase(buffers, nullptr);
    if (epilogue)
      device.launch(epilogue->fallback.kernel, buffers, settings);
  } else if (!device.matmulAndAdd(shape, a.onDevice, b.onDevice, c.onDevice,
                                  buffers[1], buffers[2])) {
    trial.note = "not offered by the library, so its fallback runs";
    return;
  }

  auto getElement = [&](int64_t index) {
    int64_t batch = index / n / m, row = index / n % m, column = index % n;
    double sum = shape.accumulate ? c[index] : 0;
    sum += (bias ? (*bias)[column] : 0) + (addend ? (*addend)[index] : 0);
    for (int64_t i = 0; i < k; ++i)
      sum += a[batch * m * k + (shape.transposeA ? i * m + row : row * k + i)] *
             b[batch * k * n +
               (shape.transposeB ? column * k + i : i * n + column)];
    return sum;
  };
  compareRuns(trial, c, shape.operandType, getElement);
}

} // namespace oslo::runtime::selftest
