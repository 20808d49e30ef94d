//===- ConvolutionReference.cpp - A convolution as plain loops ------------===//

#include "runtime/program/Convolution.h"
#include "runtime/selftest/References.h"

#include <utility>

namespace oslo::runtime::selftest {
namespace {

using namespace program;

/// The indices of one product; the last two are row-major over all dimensions.
struct Term {
  int64_t sample = 0, group = 0, input = 0, output = 0, tap = 0, window = 0;
};

/// Where a tap of a window lies in a channel of the image, if it does.
std::optional<int64_t> findPosition(const ConvolutionShape &shape, int64_t tap,
                                    int64_t window) {
  int64_t position = 0, inner = 1;
  for (size_t axis = shape.dims.size(); axis-- > 0;) {
    const auto &dim = shape.dims[axis];
    int64_t at = window % dim.windows * dim.stride +
                 tap % dim.taps * dim.dilation - dim.padding;
    if (at < 0 || at >= dim.positions)
      return std::nullopt;
    position += at * inner;
    inner *= dim.positions;
    window /= dim.windows;
    tap /= dim.taps;
  }
  return position;
}

/// The window whose tap lies at a position, if there is one.
std::optional<int64_t> findWindow(const ConvolutionShape &shape, int64_t tap,
                                  int64_t position) {
  int64_t window = 0, inner = 1;
  for (size_t axis = shape.dims.size(); axis-- > 0;) {
    const auto &dim = shape.dims[axis];
    int64_t start =
        position % dim.positions + dim.padding - tap % dim.taps * dim.dilation;
    if (start < 0 || start % dim.stride || start / dim.stride >= dim.windows)
      return std::nullopt;
    window += start / dim.stride * inner;
    inner *= dim.windows;
    position /= dim.positions;
    tap /= dim.taps;
  }
  return window;
}

class Reference {
public:
  Reference(const ConvolutionShape &shape, const Operand &lhs,
            const Operand &rhs)
      : shape(shape), lhs(lhs), rhs(rhs) {}

  double getElement(int64_t index) const {
    auto take = [&](int64_t extent) {
      return std::exchange(index, index / extent) % extent;
    };
    Term term;
    if (shape.kind == ConvolutionKind::Filter) {
      if (shape.channelsLast)
        term.input = take(shape.inputs);
      term.tap = take(taps);
      if (!shape.channelsLast)
        term.input = take(shape.inputs);
      term.output = take(shape.outputs);
      term.group = index;
      return sum(term, &Term::sample, shape.batch, &Term::window, windows);
    }
    bool isForward = shape.kind == ConvolutionKind::Forward;
    int64_t places = isForward ? windows : positions;
    int64_t place = shape.channelsLast ? 0 : take(places);
    term.input = term.output = take(isForward ? shape.outputs : shape.inputs);
    term.group = take(shape.groups);
    if (shape.channelsLast)
      place = take(places);
    term.sample = index;
    if (isForward) {
      term.window = place;
      return sum(term, &Term::input, shape.inputs, &Term::tap, taps);
    }
    double total = 0;
    for (; term.tap < taps; ++term.tap)
      if (std::optional<int64_t> window = findWindow(shape, term.tap, place))
        for (term.window = *window, term.output = 0;
             term.output < shape.outputs; ++term.output)
          total += multiply(term);
    return total;
  }

private:
  double sum(Term term, int64_t Term::*outer, int64_t outerCount,
             int64_t Term::*inner, int64_t innerCount) const {
    double total = 0;
    for (term.*outer = 0; term.*outer < outerCount; ++(term.*outer))
      for (term.*inner = 0; term.*inner < innerCount; ++(term.*inner))
        total += multiply(term);
    return total;
  }

  double multiply(const Term &term) const {
    std::optional<int64_t> position =
        findPosition(shape, term.tap, term.window);
    if (!position)
      return 0;
    int64_t input = term.group * shape.inputs + term.input;
    int64_t output = term.group * shape.outputs + term.output;
    std::array at =
        inOrderOf(shape.kind,
                  locate(term.sample, input, shape.groups * shape.inputs,
                         *position, positions),
                  locate(output, term.input, shape.inputs, term.tap, taps),
                  locate(term.sample, output, shape.groups * shape.outputs,
                         term.window, windows));
    return lhs[at[0]] * rhs[at[1]];
  }

  int64_t locate(int64_t outer, int64_t channel, int64_t channels,
                 int64_t place, int64_t places) const {
    return shape.channelsLast ? (outer * places + place) * channels + channel
                              : (outer * channels + channel) * places + place;
  }

  const ConvolutionShape &shape;
  const Operand &lhs, &rhs;
  int64_t positions = volumeOf(collect(shape, &ConvolutionDim::positions));
  int64_t taps = volumeOf(collect(shape, &ConvolutionDim::taps));
  int64_t windows = volumeOf(collect(shape, &ConvolutionDim::windows));
};

} // namespace

void checkConvolution(Trial &trial, const ConvolutionShape &shape) {
  std::array sizes = countElements(shape);
  const Operand &lhs = trial.add({shape.operandType, sizes[0]});
  const Operand &rhs = trial.add({shape.operandType, sizes[1]});
  const Operand &result = trial.add({shape.resultType, sizes[2]});
  void *scratch = nullptr;
  if (shape.scratchBytes > 0)
    scratch = trial.add({DType::Bool, int64_t(shape.scratchBytes)}).onDevice;
  trial.device.convolve(shape, lhs.onDevice, rhs.onDevice, result.onDevice,
                        scratch);

  Reference reference(shape, lhs, rhs);
  auto expect = [&](int64_t index) {
    double before = shape.accumulate ? result[index] : 0;
    return Expected{index, {before + reference.getElement(index)}};
  };
  trial.compare("the result", result, sample(sizes[2], expect),
                toleranceOf(shape.operandType));
}

} // namespace oslo::runtime::selftest
