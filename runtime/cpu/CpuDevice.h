//===- CpuDevice.h - A rank that computes on the CPU ------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CPU_CPUDEVICE_H
#define OSLO_RUNTIME_CPU_CPUDEVICE_H

#include "runtime/backend/Device.h"

#include <memory>

namespace oslo::runtime::cpu {

/// Its queue is the calling thread, so every method blocks. The arena stands
/// for device memory: `peakBytes` is how much of it has been touched.
std::unique_ptr<Device> makeCpuDevice(const program::Program &program,
                                      const program::Stage &stage,
                                      unsigned threads);

} // namespace oslo::runtime::cpu

#endif // OSLO_RUNTIME_CPU_CPUDEVICE_H
