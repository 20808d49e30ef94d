//===- Cudnn.cpp - A stand-in for libcudnn --------------------------------===//
//
// Convolutions of dense NCHW and NCDHW tensors. The heuristic ranks an
// algorithm that is not deterministic first, and one that fails second. The
// third needs a workspace as large as the image, times OSLO_STANDIN_WORKSPACE.
//
//===----------------------------------------------------------------------===//

#include "test/standins/Context.h"
#include "test/standins/Elements.h"
#include "test/standins/Memory.h"
#include "test/standins/Streams.h"
#include "test/standins/Support.h"

#include <cudnn.h>

#include <array>
#include <numeric>

using namespace oslo::standins;

namespace {

using Ints = std::vector<int>;

struct Library {
  CUstream stream = nullptr;
};

/// A filter too.
struct Tensor {
  ElementType type = kF32;
  Ints dims;
  bool channelsLast = false;

  /// Where the element lies that would be at `index` with the channels second.
  int64_t locate(int64_t index) const {
    int64_t places = countFrom(2), within = index % countFrom(1);
    return channelsLast
               ? index - within + within % places * dims[1] + within / places
               : index;
  }
  int64_t countFrom(size_t dim) const {
    return std::accumulate(dims.begin() + int64_t(dim), dims.end(), int64_t{1},
                           std::multiplies());
  }
  Access at(const void *address) const {
    return {addressOf(address), countFrom(0) * type.bytes, type.bytes,
            "a tensor of cuDNN"};
  }
};

struct Windows {
  Ints padding, strides, dilations;
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

Handles<cudnnHandle_t, Library> libraries("cuDNN handle");
Handles<cudnnTensorDescriptor_t, Tensor> tensors("tensor descriptor");
Handles<cudnnFilterDescriptor_t, Tensor> filters("filter descriptor");
Handles<cudnnConvolutionDescriptor_t, Windows>
    convolutions("convolution descriptor");

constexpr int kRacing = 0, kUnsupported = 2, kDeterministic = 1;

enum Role : uint8_t { ImageRole, FilterRole, FeaturesRole };

Tensor describe(cudnnDataType_t type, int rank, const int *dims) {
  require(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_HALF ||
              type == CUDNN_DATA_BFLOAT16,
          "cuDNN's data type ", int(type), " is not modelled");
  require(rank == 4 || rank == 5, "cuDNN convolves tensors of 4 or 5 ",
          "dimensions, but got ", rank);
  const ElementType &narrow = type == CUDNN_DATA_HALF ? kF16 : kBF16;
  return {type == CUDNN_DATA_FLOAT ? kF32 : narrow, Ints(dims, dims + rank)};
}

class Problem {
public:
  /// Refuses descriptors that do not fit together.
  Problem(cudnnHandle_t library, cudnnTensorDescriptor_t x,
          cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
          cudnnConvolutionDescriptor_t convolution)
      : stream(libraries[library]->stream), image(*tensors[x]),
        filter(*filters[w]), features(*tensors[y]),
        windows(*convolutions[convolution]) {
    for (const Tensor *tensor : {&image, &filter, &features})
      require(tensor->dims.size() == windows.strides.size() + 2 &&
                  tensor->type.load == image.type.load,
              "cuDNN's tensors differ in their ranks or types");
    require(image.dims[1] == filter.dims[1] * windows.groups &&
                filter.dims[0] % windows.groups == 0,
            "cuDNN's channels do not fall into its groups");
    Ints wanted{image.dims[0], filter.dims[0]};
    for (size_t i = 0; i < windows.strides.size(); ++i) {
      int room = image.dims[i + 2] + 2 * windows.padding[i] -
                 (filter.dims[i + 2] - 1) * windows.dilations[i] - 1;
      wanted.push_back(room < 0 ? 0 : room / windows.strides[i] + 1);
    }
    require(features.dims == wanted,
            "cuDNN's output is not the shape that its padding gives");
    require(image.type.bytes != 4 || windows.math == CUDNN_FMA_MATH,
            "cuDNN would round f32 operands to TF32");
  }

  template <typename Choice>
  cudnnStatus_t rank(int wanted, int *found, Choice *choices) const {
    *found = 0;
    for (int algorithm : {kRacing, kUnsupported, kDeterministic}) {
      if (*found == wanted)
        break;
      Choice &choice = choices[(*found)++] = {};
      choice.algo = decltype(choice.algo)(algorithm);
      choice.status = algorithm == kUnsupported ? CUDNN_STATUS_NOT_SUPPORTED
                                                : CUDNN_STATUS_SUCCESS;
      choice.determinism =
          algorithm == kRacing ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC;
    }
    return CUDNN_STATUS_SUCCESS;
  }

  cudnnStatus_t measure(int algorithm, size_t *bytes) const {
    *bytes = algorithm == kDeterministic ? getWorkspaceBytes() : 0;
    return CUDNN_STATUS_SUCCESS;
  }

  /// `data` is by role.
  cudnnStatus_t submit(Role result, std::array<const void *, 3> data,
                       int algorithm, void *workspace, size_t workspaceBytes,
                       const void *alpha, const void *beta) const {
    require(algorithm == kDeterministic, "cuDNN's algorithm ", algorithm,
            " is not deterministic, or not supported");
    require(workspaceBytes >= getWorkspaceBytes(), "cuDNN needs ",
            getWorkspaceBytes(), " bytes of workspace, but has ",
            workspaceBytes);
    std::array accesses{image.at(data[ImageRole]), filter.at(data[FilterRole]),
                        features.at(data[FeaturesRole]),
                        Access{addressOf(workspace), workspaceBytes,
                               /*alignment=*/16, "cuDNN's workspace"}};
    for (const Access *written : {&accesses[result], &accesses.back()})
      for (const Access &other : accesses)
        require(&other == written || !other.overlaps(*written),
                "cuDNN's result or workspace overlaps another buffer");
    enqueue(stream, [*this, result, accesses,
                     scale = *static_cast<const float *>(alpha),
                     kept = *static_cast<const float *>(beta)] {
      std::memset(resolve(accesses.back()), kPoison, accesses.back().bytes);
      run(result, accesses, scale, kept);
      return true;
    });
    return CUDNN_STATUS_SUCCESS;
  }

private:
  uint64_t getWorkspaceBytes() const {
    std::string factor = readVariable("OSLO_STANDIN_WORKSPACE");
    return image.at(nullptr).bytes * (factor.empty() ? 1 : std::stoull(factor));
  }

  /// Negative in the padding.
  int64_t findPosition(int64_t tap, int64_t window) const {
    int64_t position = 0;
    for (size_t i = 0; i < windows.strides.size(); ++i) {
      auto along = [&](const Tensor &tensor, int64_t index) {
        return index / tensor.countFrom(i + 3) % tensor.dims[i + 2];
      };
      int64_t at = along(features, window) * windows.strides[i] +
                   along(filter, tap) * windows.dilations[i] -
                   windows.padding[i];
      if (at < 0 || at >= image.dims[i + 2])
        return -1;
      position = position * image.dims[i + 2] + at;
    }
    return position;
  }

  /// Calls `fn` with the three indices of each product, by role.
  template <typename Fn> void forEachProduct(Fn fn) const {
    int64_t positions = image.countFrom(2), taps = filter.countFrom(2);
    int64_t count = features.countFrom(2);
    int64_t outputs = filter.dims[0], inputs = filter.dims[1];
    for (int64_t pair = 0; pair < taps * count; ++pair) {
      int64_t position = findPosition(pair / count, pair % count);
      if (position < 0)
        continue;
      for (int64_t row = 0; row < features.dims[0] * outputs; ++row) {
        int64_t firstInput = row / (outputs / windows.groups) * inputs;
        for (int64_t input = 0; input < inputs; ++input)
          fn(std::array{(firstInput + input) * positions + position,
                        (row % outputs * inputs + input) * taps + pair / count,
                        row * count + pair % count});
      }
    }
  }

  void run(Role result, const std::array<Access, 4> &accesses, double alpha,
           double beta) const {
    const ElementType &type = image.type;
    std::array byRole{&image, &filter, &features};
    std::array<std::vector<double>, 3> values;
    for (Role role : {ImageRole, FilterRole, FeaturesRole}) {
      const std::byte *data = resolve(accesses[role]);
      double factor = role == result ? beta : 1;
      for (int64_t i = 0; i < byRole[role]->countFrom(0); ++i)
        values[role].push_back(
            factor == 0 ? 0
                        : factor * type.load(data + byRole[role]->locate(i) *
                                                        type.bytes));
    }
    int a = (result + 1) % 3, b = (result + 2) % 3;
    forEachProduct([&](std::array<int64_t, 3> at) {
      values[result][at[result]] += alpha * values[a][at[a]] * values[b][at[b]];
    });
    std::byte *data = resolve(accesses[result]);
    for (int64_t i = 0; i < std::ssize(values[result]); ++i)
      type.store(data + byRole[result]->locate(i) * type.bytes,
                 values[result][i]);
  }

  CUstream stream;
  Tensor image, filter, features;
  Windows windows;
};

} // namespace

//===----------------------------------------------------------------------===//
// Handles and descriptors
//===----------------------------------------------------------------------===//

const char *cudnnGetErrorString(cudnnStatus_t) { return "a stand-in's error"; }

#define OSLO_LIFETIME(Noun, Handle, handles)                                   \
  cudnnStatus_t cudnnCreate##Noun(std::add_pointer_t<Handle> created) {        \
    currentGpu();                                                              \
    *created = (handles).add();                                                \
    return CUDNN_STATUS_SUCCESS;                                               \
  }                                                                            \
  cudnnStatus_t cudnnDestroy##Noun(Handle handle) {                            \
    (handles).remove(handle);                                                  \
    return CUDNN_STATUS_SUCCESS;                                               \
  }
OSLO_LIFETIME(, cudnnHandle_t, libraries)
OSLO_LIFETIME(TensorDescriptor, cudnnTensorDescriptor_t, tensors)
OSLO_LIFETIME(FilterDescriptor, cudnnFilterDescriptor_t, filters)
OSLO_LIFETIME(ConvolutionDescriptor, cudnnConvolutionDescriptor_t, convolutions)
#undef OSLO_LIFETIME

cudnnStatus_t cudnnSetStream(cudnnHandle_t library, cudaStream_t stream) {
  libraries[library]->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t handle,
                                         cudnnDataType_t type, int rank,
                                         const int dims[],
                                         const int strides[]) {
  Tensor &tensor = *tensors[handle] = describe(type, rank, dims);
  tensor.channelsLast = strides[1] != tensor.countFrom(2);
  for (int dim = 0; dim < rank; ++dim)
    require(dims[dim] == 1 ||
                strides[dim] == tensor.locate(tensor.countFrom(dim + 1)),
            "only cuDNN's dense NCHW and NHWC tensors are modelled");
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t handle,
                                         cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int rank,
                                         const int dims[]) {
  require(format == CUDNN_TENSOR_NCHW || format == CUDNN_TENSOR_NHWC,
          "only NCHW and NHWC filters are modelled");
  Tensor &filter = *filters[handle] = describe(type, rank, dims);
  filter.channelsLast = format == CUDNN_TENSOR_NHWC;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(
    cudnnConvolutionDescriptor_t handle, int rank, const int padding[],
    const int strides[], const int dilations[], cudnnConvolutionMode_t mode,
    cudnnDataType_t computeType) {
  require(mode == CUDNN_CROSS_CORRELATION && computeType == CUDNN_DATA_FLOAT,
          "only cuDNN's cross-correlation in f32 is modelled");
  for (int dim = 0; dim < rank; ++dim)
    require(padding[dim] >= 0 && strides[dim] > 0 && dilations[dim] > 0,
            "cuDNN got a negative padding, or a stride or dilation below 1");
  Windows &windows = *convolutions[handle];
  windows.padding.assign(padding, padding + rank);
  windows.strides.assign(strides, strides + rank);
  windows.dilations.assign(dilations, dilations + rank);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t handle,
                                            int groups) {
  convolutions[handle]->groups = groups;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t handle,
                                          cudnnMathType_t math) {
  convolutions[handle]->math = math;
  return CUDNN_STATUS_SUCCESS;
}

//===----------------------------------------------------------------------===//
// Convolutions
//===----------------------------------------------------------------------===//

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(
    cudnnHandle_t library, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t windows, cudnnTensorDescriptor_t y, int wanted,
    int *found, cudnnConvolutionFwdAlgoPerf_t *choices) {
  return Problem(library, x, w, y, windows).rank(wanted, found, choices);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t library, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t windows, cudnnTensorDescriptor_t y,
    cudnnConvolutionFwdAlgo_t algorithm, size_t *bytes) {
  return Problem(library, x, w, y, windows).measure(algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionForward(
    cudnnHandle_t library, const void *alpha, cudnnTensorDescriptor_t x,
    const void *image, cudnnFilterDescriptor_t w, const void *filter,
    cudnnConvolutionDescriptor_t windows, cudnnConvolutionFwdAlgo_t algorithm,
    void *workspace, size_t workspaceBytes, const void *beta,
    cudnnTensorDescriptor_t y, void *features) {
  return Problem(library, x, w, y, windows)
      .submit(FeaturesRole, {image, filter, features}, algorithm, workspace,
              workspaceBytes, alpha, beta);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t library, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t windows, cudnnTensorDescriptor_t x, int wanted,
    int *found, cudnnConvolutionBwdDataAlgoPerf_t *choices) {
  return Problem(library, x, w, y, windows).rank(wanted, found, choices);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t library, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t windows, cudnnTensorDescriptor_t x,
    cudnnConvolutionBwdDataAlgo_t algorithm, size_t *bytes) {
  return Problem(library, x, w, y, windows).measure(algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(
    cudnnHandle_t library, const void *alpha, cudnnFilterDescriptor_t w,
    const void *filter, cudnnTensorDescriptor_t y, const void *features,
    cudnnConvolutionDescriptor_t windows,
    cudnnConvolutionBwdDataAlgo_t algorithm, void *workspace,
    size_t workspaceBytes, const void *beta, cudnnTensorDescriptor_t x,
    void *image) {
  return Problem(library, x, w, y, windows)
      .submit(ImageRole, {image, filter, features}, algorithm, workspace,
              workspaceBytes, alpha, beta);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t library, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t windows, cudnnFilterDescriptor_t w, int wanted,
    int *found, cudnnConvolutionBwdFilterAlgoPerf_t *choices) {
  return Problem(library, x, w, y, windows).rank(wanted, found, choices);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t library, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t windows, cudnnFilterDescriptor_t w,
    cudnnConvolutionBwdFilterAlgo_t algorithm, size_t *bytes) {
  return Problem(library, x, w, y, windows).measure(algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(
    cudnnHandle_t library, const void *alpha, cudnnTensorDescriptor_t x,
    const void *image, cudnnTensorDescriptor_t y, const void *features,
    cudnnConvolutionDescriptor_t windows,
    cudnnConvolutionBwdFilterAlgo_t algorithm, void *workspace,
    size_t workspaceBytes, const void *beta, cudnnFilterDescriptor_t w,
    void *filter) {
  return Problem(library, x, w, y, windows)
      .submit(FilterRole, {image, filter, features}, algorithm, workspace,
              workspaceBytes, alpha, beta);
}
