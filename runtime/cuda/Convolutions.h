//===- Convolutions.h - Convolutions by cuDNN -------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CUDA_CONVOLUTIONS_H
#define OSLO_RUNTIME_CUDA_CONVOLUTIONS_H

#include "runtime/cuda/Queue.h"
#include "runtime/program/Program.h"

struct cudnnContext;

namespace oslo::runtime::cuda {

const SharedLibrary &loadCudnn();

class Convolutions {
public:
  /// `workspace` has `kCudaWorkspaceBytes`, and serves the convolutions whose
  /// own scratch is smaller.
  Convolutions(Queue &queue, std::byte *workspace)
      : queue(queue), workspace(workspace) {}

  /// Must precede the first `run` of that shape; the first call loads cuDNN.
  /// The algorithm is the first deterministic one that cuDNN's heuristic names,
  /// so every run rounds alike.
  void prepare(const program::ConvolutionShape &shape);

  void run(const program::ConvolutionShape &shape, const void *lhs,
           const void *rhs, void *result, void *scratch) {
    plans.at(shape)(lhs, rhs, result, scratch);
  }

private:
  Queue &queue;
  std::byte *workspace;
  Owned<cudnnContext *> handle;
  std::map<program::ConvolutionShape,
           std::function<void(const void *, const void *, void *, void *)>>
      plans;
};

} // namespace oslo::runtime::cuda

#endif // OSLO_RUNTIME_CUDA_CONVOLUTIONS_H
