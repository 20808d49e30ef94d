//===- Convolutions.cpp - Convolutions by cuDNN ---------------------------===//
//
// cuDNN pads both ends alike, and has one type for all three tensors. The
// compiler rewrites the convolutions that need more.
//
//===----------------------------------------------------------------------===//

#include "runtime/cuda/Convolutions.h"

#include "runtime/program/Convolution.h"
#include "runtime/support/Text.h"

#include <cudnn.h>

#include <algorithm>
#include <span>
#include <utility>

namespace oslo::runtime::cuda {

using namespace program;

template <> void check(cudnnStatus_t status, const char *call);

namespace {

struct Cudnn {
  SharedLibrary library{concat("libcudnn.so.", CUDNN_MAJOR),
                        "convolutions need cuDNN; install it, and set "
                        "LD_LIBRARY_PATH"};
  OSLO_ENTRY_POINT(cudnnCreate);
  OSLO_ENTRY_POINT(cudnnDestroy);
  OSLO_ENTRY_POINT(cudnnGetErrorString);
  OSLO_ENTRY_POINT(cudnnSetStream);
  OSLO_ENTRY_POINT(cudnnCreateTensorDescriptor);
  OSLO_ENTRY_POINT(cudnnDestroyTensorDescriptor);
  OSLO_ENTRY_POINT(cudnnSetTensorNdDescriptor);
  OSLO_ENTRY_POINT(cudnnCreateFilterDescriptor);
  OSLO_ENTRY_POINT(cudnnDestroyFilterDescriptor);
  OSLO_ENTRY_POINT(cudnnSetFilterNdDescriptor);
  OSLO_ENTRY_POINT(cudnnCreateConvolutionDescriptor);
  OSLO_ENTRY_POINT(cudnnDestroyConvolutionDescriptor);
  OSLO_ENTRY_POINT(cudnnSetConvolutionNdDescriptor);
  OSLO_ENTRY_POINT(cudnnSetConvolutionGroupCount);
  OSLO_ENTRY_POINT(cudnnSetConvolutionMathType);
  OSLO_ENTRY_POINT(cudnnGetConvolutionForwardAlgorithm_v7);
  OSLO_ENTRY_POINT(cudnnGetConvolutionForwardWorkspaceSize);
  OSLO_ENTRY_POINT(cudnnConvolutionForward);
  OSLO_ENTRY_POINT(cudnnGetConvolutionBackwardDataAlgorithm_v7);
  OSLO_ENTRY_POINT(cudnnGetConvolutionBackwardDataWorkspaceSize);
  OSLO_ENTRY_POINT(cudnnConvolutionBackwardData);
  OSLO_ENTRY_POINT(cudnnGetConvolutionBackwardFilterAlgorithm_v7);
  OSLO_ENTRY_POINT(cudnnGetConvolutionBackwardFilterWorkspaceSize);
  OSLO_ENTRY_POINT(cudnnConvolutionBackwardFilter);
};

const Cudnn &cudnn() {
  static const Cudnn instance;
  return instance;
}

template <typename Handle>
Owned<Handle> create(const auto &make, const auto &destroy) {
  Handle created = nullptr;
  make(&created);
  return {created, destroy.unchecked};
}

/// `leading`, then `field` of two dimensions, the fewest that cuDNN takes, or
/// of all three.
std::vector<int> listDims(const ConvolutionShape &shape,
                          std::vector<int64_t> leading,
                          int64_t ConvolutionDim::*field) {
  std::vector<int> dims(leading.begin(), leading.end());
  for (const ConvolutionDim &dim :
       std::span(shape.dims).subspan(shape.dims[0] == ConvolutionDim()))
    dims.push_back(static_cast<int>(dim.*field));
  return dims;
}

cudnnDataType_t getDataType(const ConvolutionShape &shape) {
  if (shape.operandType == DType::F32)
    return CUDNN_DATA_FLOAT;
  return shape.operandType == DType::BF16 ? CUDNN_DATA_BFLOAT16
                                          : CUDNN_DATA_HALF;
}

Owned<cudnnTensorDescriptor_t> describeTensor(const ConvolutionShape &shape,
                                              int64_t channels,
                                              int64_t ConvolutionDim::*field) {
  std::vector<int> dims =
      listDims(shape, {shape.batch, shape.groups * channels}, field);
  std::vector<int> strides(dims.size(), 1);
  int inner = shape.channelsLast ? dims[1] : 1;
  for (size_t dim = dims.size() - 1; dim > 1; --dim)
    strides[dim] = std::exchange(inner, inner * dims[dim]);
  strides[1] = shape.channelsLast ? 1 : std::exchange(inner, inner * dims[1]);
  strides[0] = inner;
  auto tensor =
      create<cudnnTensorDescriptor_t>(cudnn().cudnnCreateTensorDescriptor,
                                      cudnn().cudnnDestroyTensorDescriptor);
  cudnn().cudnnSetTensorNdDescriptor(tensor.get(), getDataType(shape),
                                     static_cast<int>(dims.size()), dims.data(),
                                     strides.data());
  return tensor;
}

Owned<cudnnFilterDescriptor_t> describeFilter(const ConvolutionShape &shape) {
  std::vector<int> dims =
      listDims(shape, {shape.groups * shape.outputs, shape.inputs},
               &ConvolutionDim::taps);
  auto filter =
      create<cudnnFilterDescriptor_t>(cudnn().cudnnCreateFilterDescriptor,
                                      cudnn().cudnnDestroyFilterDescriptor);
  cudnn().cudnnSetFilterNdDescriptor(
      filter.get(), getDataType(shape),
      shape.channelsLast ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW,
      static_cast<int>(dims.size()), dims.data());
  return filter;
}

Owned<cudnnConvolutionDescriptor_t>
describeWindows(const ConvolutionShape &shape) {
  auto windows = create<cudnnConvolutionDescriptor_t>(
      cudnn().cudnnCreateConvolutionDescriptor,
      cudnn().cudnnDestroyConvolutionDescriptor);
  std::vector<int> padding = listDims(shape, {}, &ConvolutionDim::padding);
  cudnn().cudnnSetConvolutionNdDescriptor(
      windows.get(), static_cast<int>(padding.size()), padding.data(),
      listDims(shape, {}, &ConvolutionDim::stride).data(),
      listDims(shape, {}, &ConvolutionDim::dilation).data(),
      CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
  cudnn().cudnnSetConvolutionGroupCount(windows.get(),
                                        static_cast<int>(shape.groups));
  // The default would round f32 operands to TF32.
  cudnn().cudnnSetConvolutionMathType(
      windows.get(),
      shape.operandType == DType::F32 ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH);
  return windows;
}

/// One call of cuDNN, which takes the operands, the result, the workspace, and
/// the factor of what the result held.
using Invocation = std::function<cudnnStatus_t(const void *, const void *,
                                               void *, void *, float)>;

/// The three kinds have functions of one form. Null if no algorithm fits.
template <typename Choice>
Invocation chooseAlgorithm(cudnnHandle_t handle, const ConvolutionShape &shape,
                           uint64_t workspaceBytes, auto ownedLhs,
                           auto ownedRhs, auto ownedResult, const auto &rank,
                           const auto &measure, const auto &convolve) {
  std::shared_ptr lhs = std::move(ownedLhs);
  std::shared_ptr rhs = std::move(ownedRhs);
  std::shared_ptr result = std::move(ownedResult);
  std::shared_ptr windows = describeWindows(shape);
  // Each algorithm may come twice, with and without tensor cores.
  std::array<Choice, size_t{2} * CUDNN_CONVOLUTION_FWD_ALGO_COUNT> choices{};
  int found = 0;
  cudnnStatus_t status =
      rank.unchecked(handle, lhs.get(), rhs.get(), windows.get(), result.get(),
                     choices.size(), &found, choices.data());
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED)
    return nullptr;
  check(status, describe(shape).c_str());

  for (const Choice &choice : std::span(choices).first(found)) {
    // The heuristic's own figure may be that of another math type.
    size_t bytes = 0;
    if (choice.status != CUDNN_STATUS_SUCCESS ||
        choice.determinism != CUDNN_DETERMINISTIC ||
        measure.unchecked(handle, lhs.get(), rhs.get(), windows.get(),
                          result.get(), choice.algo,
                          &bytes) != CUDNN_STATUS_SUCCESS ||
        bytes > workspaceBytes)
      continue;
    return [=, run = convolve.unchecked](const void *a, const void *b, void *c,
                                         void *workspace, float beta) {
      const float alpha = 1;
      return run(handle, &alpha, lhs.get(), a, rhs.get(), b, windows.get(),
                 choice.algo, workspace, bytes, &beta, result.get(), c);
    };
  }
  return nullptr;
}

Invocation findInvocation(cudnnHandle_t handle, const ConvolutionShape &shape,
                          uint64_t workspaceBytes) {
  if (std::ranges::max(countElements(shape)) > INT32_MAX)
    return nullptr;
  auto image = describeTensor(shape, shape.inputs, &ConvolutionDim::positions);
  auto features =
      describeTensor(shape, shape.outputs, &ConvolutionDim::windows);
  auto filter = describeFilter(shape);
  if (shape.kind == ConvolutionKind::Forward)
    return chooseAlgorithm<cudnnConvolutionFwdAlgoPerf_t>(
        handle, shape, workspaceBytes, std::move(image), std::move(filter),
        std::move(features), cudnn().cudnnGetConvolutionForwardAlgorithm_v7,
        cudnn().cudnnGetConvolutionForwardWorkspaceSize,
        cudnn().cudnnConvolutionForward);
  if (shape.kind == ConvolutionKind::Filter)
    return chooseAlgorithm<cudnnConvolutionBwdFilterAlgoPerf_t>(
        handle, shape, workspaceBytes, std::move(image), std::move(features),
        std::move(filter),
        cudnn().cudnnGetConvolutionBackwardFilterAlgorithm_v7,
        cudnn().cudnnGetConvolutionBackwardFilterWorkspaceSize,
        cudnn().cudnnConvolutionBackwardFilter);

  Invocation call = chooseAlgorithm<cudnnConvolutionBwdDataAlgoPerf_t>(
      handle, shape, workspaceBytes, std::move(filter), std::move(features),
      std::move(image), cudnn().cudnnGetConvolutionBackwardDataAlgorithm_v7,
      cudnn().cudnnGetConvolutionBackwardDataWorkspaceSize,
      cudnn().cudnnConvolutionBackwardData);
  if (!call)
    return nullptr;
  return [call](const void *lhs, const void *rhs, auto... rest) {
    return call(rhs, lhs, rest...);
  };
}

/// cuDNN counts elements in 32 bits, and its workspace may grow with the batch.
/// So a call takes the most samples that divide the batch and that it can.
std::pair<Invocation, ConvolutionShape>
findLargestInvocation(cudnnHandle_t handle, const ConvolutionShape &shape,
                      uint64_t workspaceBytes) {
  // Each call rounds the sum of a 16-bit filter again.
  constexpr int64_t kMostRoundings = 4;
  bool rounds =
      shape.kind == ConvolutionKind::Filter && shape.resultType != DType::F32;
  int64_t least = rounds ? (shape.batch - 1) / kMostRoundings + 1 : 1;
  for (ConvolutionShape part = shape; part.batch >= least; --part.batch)
    if (shape.batch % part.batch == 0)
      if (Invocation call = findInvocation(handle, part, workspaceBytes))
        return {call, part};
  fail("cuDNN has no deterministic algorithm for ", describe(shape),
       " within a workspace of ", formatBytes(workspaceBytes),
       "; use a smaller micro-batch, or more tensor parallelism");
}

} // namespace

template <> void check(cudnnStatus_t status, const char *call) {
  if (status != CUDNN_STATUS_SUCCESS)
    fail(call,
         " failed in cuDNN: ", cudnn().cudnnGetErrorString.unchecked(status));
}

const SharedLibrary &loadCudnn() { return cudnn().library; }

void Convolutions::prepare(const ConvolutionShape &shape) {
  if (plans.contains(shape))
    return;
  std::string name = describe(shape);
  if (shape.resultType != shape.operandType)
    fail("cuDNN cannot change the type in ", name);
  if (!handle) {
    handle = create<cudnnHandle_t>(cudnn().cudnnCreate, cudnn().cudnnDestroy);
    cudnn().cudnnSetStream(handle.get(), queue.stream());
  }
  auto [call, part] = findLargestInvocation(
      handle.get(), shape, std::max(shape.scratchBytes, kCudaWorkspaceBytes));
  // In bytes, from one call to the next. The filter stays where it is.
  std::array<int64_t, 3> steps = countElements(part);
  std::array moves = inOrderOf(shape.kind, true, false, true);
  for (size_t i = 0; i < steps.size(); ++i)
    steps[i] *= moves[i] ? int64_t(byteWidth(shape.operandType)) : 0;

  plans[shape] = [=, this, call = call, calls = shape.batch / part.batch](
                     const void *lhs, const void *rhs, void *result,
                     void *scratch) {
    for (int64_t i = 0; i < calls; ++i)
      queue.submit([&](CUstream) {
        bool adds = shape.accumulate || (i > 0 && !moves.back());
        check(
            call(static_cast<const std::byte *>(lhs) + i * steps[0],
                 static_cast<const std::byte *>(rhs) + i * steps[1],
                 static_cast<std::byte *>(result) + i * steps[2],
                 shape.scratchBytes > kCudaWorkspaceBytes ? scratch : workspace,
                 adds ? 1 : 0),
            name.c_str());
      });
  };
}

} // namespace oslo::runtime::cuda
