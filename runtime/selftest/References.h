//===- References.h - What each kind of work should give --------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SELFTEST_REFERENCES_H
#define OSLO_RUNTIME_SELFTEST_REFERENCES_H

#include "runtime/selftest/Trial.h"
#include "runtime/support/Pages.h"

namespace oslo::runtime::selftest {

/// How a product's epilogue runs: as its fallback, if it has one, or in the
/// library.
enum class Route : uint8_t { Plain, Epilogue };

/// Against plain loops in f64.
void checkMatmul(Trial &trial, const program::Matmul &matmul, Route route,
                 const program::Settings &settings);

/// Against plain loops in f64. Rows of no group must stay as they were.
void checkGroupedMatmul(Trial &trial, const program::MatmulShape &shape);

/// Against plain loops in f64.
void checkConvolution(Trial &trial, const program::ConvolutionShape &shape);

/// Against plain loops in f64. `run` gets the `AttentionBuffer`s.
void checkAttention(Trial &trial, const program::AttentionShape &shape,
                    const program::Settings &settings,
                    const std::function<void(std::span<void *const>)> &run);

/// The CPU build of a program's generated kernels, run on one thread.
class ReferenceKernels {
public:
  explicit ReferenceKernels(const program::Program &program);

  void check(Trial &trial, const program::Launch &launch,
             const program::Settings &settings) const;

private:
  const program::Program &program;
  const program::Code &code;
  Pages image;
};

} // namespace oslo::runtime::selftest

#endif // OSLO_RUNTIME_SELFTEST_REFERENCES_H
