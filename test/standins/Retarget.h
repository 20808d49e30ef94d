//===- Retarget.h - From NVVM IR to IR for the host -------------*- C++ -*-===//

#ifndef OSLO_TEST_STANDINS_RETARGET_H
#define OSLO_TEST_STANDINS_RETARGET_H

#include "test/standins/Kernel.h"

#include "llvm/IR/Module.h"

#include <map>

namespace oslo::standins {

struct Retargeted {
  /// Each one's `runThread` is the function that `entryName` gives.
  std::vector<Kernel> kernels;
  /// What the module now needs of the stand-ins.
  std::map<std::string, const void *> symbols;
};

/// Sends every access through `resolveInKernel` and every NVVM intrinsic to
/// `callIntrinsic`. All other instructions stay as they are.
Retargeted retarget(llvm::Module &module);

inline std::string entryName(const Kernel &kernel) {
  return kernel.name + ".entry";
}

} // namespace oslo::standins

#endif // OSLO_TEST_STANDINS_RETARGET_H
