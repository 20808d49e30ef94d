//===- FourierOps.cpp - torch.fft -----------------------------------------===//

#include "tools/import/arrays/Fourier.h"
#include "tools/import/torch/Complex.h"
#include "tools/import/torch/Ops.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::torch;

using RealSide = FourierSpec::RealSide;

static Value build(Call &call, const FourierSpec &spec) {
  return buildFourier(call.b, call.self(), !call.isComplex("self"), spec);
}

/// For `fft_[i][r|h]fft[2|n]`.
static Results transformByName(Call &call) {
  StringRef name = call.getOp().split('_').second;
  FourierSpec spec;
  spec.isInverse = name.consume_front("i");
  if (name.starts_with("r") || name.starts_with("h"))
    spec.realSide = name.starts_with("r") == spec.isInverse ? RealSide::Result
                                                            : RealSide::Input;
  StringRef norm = call.text("norm", "backward");
  spec.power = norm == "ortho" ? 0.5 : (norm == "backward") == spec.isInverse;
  spec.dims = call.integers("dim");
  spec.lengths = call.integers("n|s");
  if (!call.has("dim")) {
    int64_t count = name.ends_with("t")   ? 1
                    : name.ends_with("2") ? 2
                    : call.has("s")
                        ? std::ssize(spec.lengths)
                        : rankOf(call.self()) - call.isComplex("self");
    spec.dims = dimsBetween(-count, 0);
  }
  return build(call, spec);
}

/// For what the former decompose to.
static Results transformInCore(Call &call) {
  FourierSpec spec{.isInverse = !call.flag("forward", true),
                   .power = call.number("normalization") / 2,
                   .dims = call.integers("dim")};
  if (call.flag("onesided"))
    spec.realSide = RealSide::Input;
  if (call.has("last_dim_size") && !spec.dims.empty()) {
    spec.realSide = RealSide::Result;
    spec.isInverse = true;
    spec.lengths.assign(spec.dims.size(), -1);
    spec.lengths.back() = call.integer("last_dim_size");
  }
  return build(call, spec);
}

bool oslo::torch::isFourier(const Call &call) {
  StringRef op = call.getOp();
  return op.starts_with("_fft_") ||
         (op.starts_with("fft_") && op.rtrim("2n").ends_with("fft"));
}

Results oslo::torch::translateFourier(Call &call) {
  return call.getOp().starts_with("_") ? transformInCore(call)
                                       : transformByName(call);
}

static Results shiftFrequencies(Call &call) {
  ArrayBuilder &b = call.b;
  Value x = call.self();
  for (int64_t dim :
       call.has("dim") ? call.integers("dim") : dimsBetween(0, rankOf(x))) {
    int64_t extent = b.extent(x, dim);
    int64_t cut = (extent + call.isOneOf("fft_fftshift")) / 2;
    x = b.concat({b.slice(x, dim, cut, extent - cut), b.slice(x, dim, 0, cut)},
                 dim);
  }
  return x;
}

static Results listFrequencies(Call &call) {
  int64_t length = call.integer("n");
  bool isHalf = call.isOneOf("fft_rfftfreq");
  return call.b.unary(
      call.b.positions(isHalf ? length / 2 + 1 : length), [&](Scalar k) {
        if (!isHalf)
          k = (k * 2 < k.like(double(length))).select(k, k - double(length));
        return k.toFloat() * (1 / (double(length) * call.number("d", 1)));
      });
}

void oslo::torch::addFourierOps(Table &table) {
  table.add("fft_fftshift fft_ifftshift", shiftFrequencies);
  table.add("fft_fftfreq fft_rfftfreq", listFrequencies);
}
