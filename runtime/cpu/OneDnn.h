//===- OneDnn.h - oneDNN's C++ API, without linking it ----------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CPU_ONEDNN_H
#define OSLO_RUNTIME_CPU_ONEDNN_H

#include "runtime/cpu/MatmulKernel.h"

#include <dnnl.h>

// That API is a header over C functions. Here each becomes a macro, which looks
// it up at its first call.
#define OSLO_LATE(name)                                                        \
  (*[] {                                                                       \
    static auto *function = OSLO_FIND(oslo::runtime::cpu::loadOneDnn(), name); \
    return function;                                                           \
  }())

#include "OneDnnFunctions.inc"

#include <dnnl.hpp>

#endif // OSLO_RUNTIME_CPU_ONEDNN_H
