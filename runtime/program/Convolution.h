//===- Convolution.h - What follows from a convolution's shape --*- C++ -*-===//

#ifndef OSLO_RUNTIME_PROGRAM_CONVOLUTION_H
#define OSLO_RUNTIME_PROGRAM_CONVOLUTION_H

#include "runtime/program/Program.h"

namespace oslo::program {

/// One field of each of the three dimensions.
constexpr std::array<int64_t, 3> collect(const ConvolutionShape &shape,
                                         int64_t ConvolutionDim::*field) {
  return {shape.dims[0].*field, shape.dims[1].*field, shape.dims[2].*field};
}

constexpr int64_t volumeOf(const std::array<int64_t, 3> &extents) {
  return extents[0] * extents[1] * extents[2];
}

/// The two operands, then the result.
template <typename T>
constexpr std::array<T, 3> inOrderOf(ConvolutionKind kind, T image, T filter,
                                     T features) {
  if (kind == ConvolutionKind::Forward)
    return {image, filter, features};
  if (kind == ConvolutionKind::Transposed)
    return {features, filter, image};
  return {image, features, filter};
}

/// Of the two operands, then of the result.
constexpr std::array<int64_t, 3> countElements(const ConvolutionShape &shape) {
  auto count = [&](int64_t planes, int64_t ConvolutionDim::*field) {
    return shape.groups * planes * volumeOf(collect(shape, field));
  };
  return inOrderOf(
      shape.kind, count(shape.batch * shape.inputs, &ConvolutionDim::positions),
      count(shape.outputs * shape.inputs, &ConvolutionDim::taps),
      count(shape.batch * shape.outputs, &ConvolutionDim::windows));
}

/// For messages and profiles. Shapes that give other results differ in it.
std::string describe(const ConvolutionShape &shape);

} // namespace oslo::program

#endif // OSLO_RUNTIME_PROGRAM_CONVOLUTION_H
