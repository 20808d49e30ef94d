//===- Matmuls.h - Matrix products by cuBLASLt ------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CUDA_MATMULS_H
#define OSLO_RUNTIME_CUDA_MATMULS_H

#include "runtime/cuda/Queue.h"
#include "runtime/program/Program.h"

#include <span>

struct cublasLtContext;

namespace oslo::runtime::cuda {

const SharedLibrary &loadCublasLt();

class Matmuls {
public:
  /// `workspace` has `kCudaWorkspaceBytes`, and is used only within a product.
  Matmuls(Queue &queue, std::byte *workspace);
  ~Matmuls();

  /// Must precede the first `run` of such a product. The algorithm is
  /// cuBLASLt's first choice and not the winner of a race, so every run rounds
  /// alike.
  void prepare(const program::Matmul &matmul);

  /// `bias` and `addend` are those of an epilogue, or null. Does nothing and
  /// returns false if cuBLASLt has no algorithm with that epilogue.
  bool run(const program::MatmulShape &shape, const void *a, const void *b,
           void *c, const void *bias = nullptr, const void *addend = nullptr);

  /// Makes one call for each run of equal `groups`, which lie on the host.
  void runGrouped(const program::MatmulShape &shape, const void *a,
                  const void *b, void *c, std::span<const int32_t> groups);

private:
  struct Problem {
    program::MatmulShape shape;
    bool hasBias = false, hasAddend = false;

    auto operator<=>(const Problem &) const = default;
  };
  struct Plan;

  const Plan &prepare(const Problem &problem);
  Plan planRun(const program::MatmulShape &grouped, int64_t rows,
               bool accumulate);
  bool submit(Plan &plan, const void *a, const void *b, void *c,
              const void *bias = nullptr, const void *addend = nullptr);

  Queue &queue;
  std::byte *workspace;
  Owned<cublasLtContext *> handle;
  std::map<Problem, std::unique_ptr<Plan>> plans;
};

} // namespace oslo::runtime::cuda

#endif // OSLO_RUNTIME_CUDA_MATMULS_H
