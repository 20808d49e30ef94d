//===- Grid.h - Running a kernel, thread by thread --------------*- C++ -*-===//
//
// Blocks, warps and lanes each run in a seeded order, and each as far as it can
// before the next starts. That is the worst that a missing barrier could meet.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_TEST_STANDINS_GRID_H
#define OSLO_TEST_STANDINS_GRID_H

#include "test/standins/Intrinsics.h"

namespace oslo::standins {

void runGrid(const Kernel &kernel, const Launch &launch);

// What retargeted code calls, on behalf of the running thread.

/// As `resolve`, for the running block's shared memory too.
std::byte *resolveInKernel(uint64_t address, uint64_t bytes, uint64_t alignment,
                           const char *what);

/// `site` tells the calls of a module apart.
void callIntrinsic(const Intrinsic *intrinsic, uint64_t site,
                   const Word *arguments, void *result);

} // namespace oslo::standins

#endif // OSLO_TEST_STANDINS_GRID_H
