//===- Convolution.cpp - What follows from a convolution's shape ----------===//

#include "runtime/program/Convolution.h"

#include "runtime/program/Names.h"
#include "runtime/support/Text.h"

namespace oslo::program {

using runtime::concat;

std::string describe(const ConvolutionShape &shape) {
  auto list = [&](int64_t ConvolutionDim::*field) {
    auto [depth, height, width] = collect(shape, field);
    return concat(depth, 'x', height, 'x', width);
  };
  constexpr std::array kKinds{"forward", "transposed", "filter"};
  return concat("convolution ", kKinds.at(size_t(shape.kind)), ' ', shape.batch,
                'x', shape.groups, 'x', shape.inputs, '>', shape.outputs, ' ',
                list(&ConvolutionDim::positions), '>',
                list(&ConvolutionDim::windows), " taps ",
                list(&ConvolutionDim::taps), " strides ",
                list(&ConvolutionDim::stride), " padding ",
                list(&ConvolutionDim::padding), " dilations ",
                list(&ConvolutionDim::dilation), ' ', nameOf(shape.operandType),
                '>', nameOf(shape.resultType), shape.accumulate ? " +=" : "",
                shape.channelsLast ? " channels last" : "");
}

} // namespace oslo::program
