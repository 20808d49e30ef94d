//===- SelfTest.h - A program's work against plain references ---*- C++ -*-===//

#ifndef OSLO_RUNTIME_SELFTEST_SELFTEST_H
#define OSLO_RUNTIME_SELFTEST_SELFTEST_H

#include "runtime/backend/Backend.h"

#include <ostream>

namespace oslo::runtime {

/// Runs each distinct kernel, matrix product and attention of every stage on
/// this machine's first device. Writes a line to `out` for each difference, and
/// then fails if there was one.
void selfTest(const program::Program &program, Backend &backend,
              std::ostream &out);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SELFTEST_SELFTEST_H
