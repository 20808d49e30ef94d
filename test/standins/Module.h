//===- Module.h - A cubin or PTX, run from its NVVM IR ----------*- C++ -*-===//

#ifndef OSLO_TEST_STANDINS_MODULE_H
#define OSLO_TEST_STANDINS_MODULE_H

#include "test/standins/Grid.h"

#include <memory>

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace oslo::standins {

class Module {
public:
  /// Compiles for the host the IR that the compiler kept for `image`. The
  /// machine code is cached beside it.
  explicit Module(const void *image);
  ~Module();

  /// Null if there is none.
  const Kernel *find(std::string_view name) const;

private:
  std::unique_ptr<llvm::orc::LLJIT> jit;
  std::vector<Kernel> kernels;
};

} // namespace oslo::standins

#endif // OSLO_TEST_STANDINS_MODULE_H
