//===- Matmuls.h - Matrix products by cuBLASLt ------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CUDA_MATMULS_H
#define OSLO_RUNTIME_CUDA_MATMULS_H

#include "runtime/cuda/Queue.h"
#include "runtime/program/Program.h"

struct cublasLtContext;

namespace oslo::runtime::cuda {

class Matmuls {
public:
  /// `workspace` has `kCudaWorkspaceBytes`, and is used only within a product.
  Matmuls(Queue &queue, std::byte *workspace);
  ~Matmuls();

  /// Must precede the first `run` of the shape. The algorithm is cuBLASLt's
  /// first choice and not the winner of a race, so every run rounds alike.
  void prepare(const program::MatmulShape &shape);

  void run(const program::MatmulShape &shape, const void *a, const void *b,
           void *c);

private:
  struct Plan;

  Queue &queue;
  std::byte *workspace;
  Owned<cublasLtContext *> handle;
  std::map<program::MatmulShape, std::unique_ptr<Plan>> plans;
};

} // namespace oslo::runtime::cuda

#endif // OSLO_RUNTIME_CUDA_MATMULS_H
