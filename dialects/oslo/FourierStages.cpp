//===- FourierStages.cpp - A Fourier transform as products ----------------===//

#include "dialects/oslo/FourierStages.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

using namespace mlir;
using namespace oslo;

namespace {
struct Range {
  int64_t start = 0, count = 0;

  /// The blocks of `size` that it touches.
  Range inBlocks(int64_t size) const {
    return {start / size, (start + count - 1) / size + 1 - start / size};
  }
};

/// Takes `taken` of a digit of j to `given` of a digit of k, for each of `done`
/// values of k's lower digits and `left` of j's.
struct Stage {
  int64_t radix = 1, done = 1, left = 1;
  Range taken, given;
  bool takesReal = false, givesReal = false;

  int64_t countTaken() const {
    return done * taken.count * left * (takesReal ? 1 : 2);
  }
  int64_t countGivenPerRow() const { return given.count * (givesReal ? 1 : 2); }
  double countProducts() const {
    return double(countTaken()) * double(countGivenPerRow());
  }
};

using Stages = SmallVector<Stage>;
} // namespace

static Range getInputRange(FourierOp op) {
  return {op.getInputStart(), op.getInput().getType().getDimSize(op.getDim())};
}

static Range getResultRange(FourierOp op) {
  return {op.getResultStart(), op.getType().getDimSize(op.getDim())};
}

/// At most `count` factors that are as equal as they can be, the largest first.
static SmallVector<int64_t> factorEvenly(int64_t length, size_t count) {
  SmallVector<int64_t> primes, radices(count, 1);
  for (int64_t prime = 2; length > 1; ++prime)
    for (; length % prime == 0; length /= prime)
      primes.push_back(prime);
  for (int64_t prime : llvm::reverse(primes))
    *llvm::min_element(radices) *= prime;
  llvm::sort(radices, std::greater());
  radices.truncate(std::clamp<size_t>(primes.size(), 1, count));
  return radices;
}

static Stages listStages(FourierOp op, ArrayRef<int64_t> radices) {
  Stages stages;
  int64_t done = 1;
  for (int64_t radix : radices) {
    stages.push_back(
        {radix, done, op.getLength() / (done * radix), {0, radix}, {0, radix}});
    done *= radix;
  }
  stages.front().taken = getInputRange(op).inBlocks(stages.front().left);
  stages.front().takesReal = op.getRealInput();
  stages.back().given = getResultRange(op).inBlocks(stages.back().done);
  stages.back().givesReal = op.getRealResult();
  return stages;
}

static Stages chooseStages(FourierOp op) {
  constexpr size_t kMaxStages = 4;
  // What it costs to transpose an element between two stages.
  constexpr double kProductsPerMove = 96;
  auto price = [](const Stages &stages) {
    double total = 0;
    for (const Stage &stage : stages)
      total +=
          stage.countProducts() + kProductsPerMove * double(stage.countTaken());
    return total;
  };
  Stages best;
  for (size_t count = 1; count <= kMaxStages; ++count)
    if (Stages stages = listStages(op, factorEvenly(op.getLength(), count));
        best.empty() || price(stages) < price(best))
      best = stages;
  return best;
}

double oslo::countFourierProducts(FourierOp op) {
  double total = 0;
  for (const Stage &stage : chooseStages(op))
    total += stage.countProducts();
  return total;
}

static Scalar modulo(Scalar x, int64_t period) {
  return x.apply<arith::RemUIOp>(x.like(double(period)));
}

/// Of two numbers below `period`, without overflow.
static Scalar multiplyModulo(Scalar x, Scalar y, int64_t period) {
  constexpr int64_t kDigit = 1 << 10;
  if (period * period <= INT32_MAX)
    return modulo(x * y, period);
  Scalar high = x * y.apply<arith::DivUIOp>(y.like(kDigit));
  return modulo(modulo(high, period) * kDigit + x * modulo(y, kDigit), period);
}

/// The cosine of `turn` / `period` of a circle and `quarters` more. The angle
/// is reduced in integers, so that zeros and symmetries are exact.
static Scalar buildCosine(Scalar turn, Scalar quarters, int64_t period) {
  auto n = double(period);
  Scalar angle = modulo(turn * 4 + (quarters + 4) * n, 4 * period) - 2 * n;
  Scalar folded = angle.max(angle.like(0) - angle) - n;
  return (folded.toFloat() * (std::numbers::pi / (2 * n))).apply<math::SinOp>();
}

/// Over the indices `term`, among L for the lower digits of k, J, K, and Q and
/// P for the parts that it takes and gives.
static Value buildTable(TensorBuilder &b, const Stage &stage, StringRef term,
                        bool isInverse, double scale) {
  SmallVector<Value> iotas;
  for (int64_t extent : {stage.done, stage.taken.count, stage.given.count,
                         int64_t(2), int64_t(2)})
    iotas.push_back(b.iota(extent));
  std::string indices = ("L,J,K,Q,P->" + term).str();
  return b.map(indices, iotas, [&](ScalarBuilder &s) {
    int64_t period = stage.done * stage.radix;
    Scalar j = s[1] + double(stage.taken.start);
    Scalar k = (s[2] + double(stage.given.start)) * double(stage.done);
    Scalar turn = multiplyModulo(j, stage.done > 1 ? k + s[0] : k, period);
    Scalar q = stage.takesReal ? s.i32(0) : s[3];
    Scalar p = stage.givesReal ? s.i32(0) : s[4];
    return buildCosine(turn, isInverse ? q - p : p - q, period) * scale;
  });
}

/// Along the transformed dimension, `x` and the result hold the digits of k
/// that are done, and then those of j that are left.
static Value buildStage(TensorBuilder &b, FourierOp op, const Stage &stage,
                        Value x) {
  int64_t dim = op.getDim();
  ArrayRef<int64_t> shape = getTensorType(x).getShape();
  ArrayRef<int64_t> before = shape.take_front(dim);
  ArrayRef<int64_t> after =
      shape.drop_front(dim + 1).drop_back(!stage.takesReal);
  auto surround = [&](SmallVector<int64_t> middle, bool isReal) {
    middle.insert(middle.begin(), before.begin(), before.end());
    llvm::append_range(middle, after);
    middle.append(isReal ? 0 : 1, 2);
    return middle;
  };
  SmallVector<int64_t> digits{stage.taken.count};
  digits.insert(digits.begin(), stage.done > 1, stage.done);
  digits.append(stage.left > 1, stage.left);

  std::string others = Indices::ofRank(std::ssize(before) + std::ssize(after));
  std::string head = others.substr(0, dim);
  std::string tail = (stage.left > 1 ? "R" : "") + others.substr(dim);
  std::string l = stage.done > 1 ? "L" : "";
  std::string q = stage.takesReal ? "" : "Q", p = stage.givesReal ? "" : "P";
  std::string tableTerm = l + "J" + q + "K" + p;
  Value table =
      buildTable(b, stage, tableTerm, op.getInverse(),
                 stage.done == 1 ? op.getScale().convertToDouble() : 1);
  Value product =
      b.contract(Indices::join({head + l + "J" + tail + q, tableTerm},
                               head + "K" + l + tail + p),
                 b.reshape(x, surround(digits, stage.takesReal)), table);
  return b.reshape(
      product,
      surround({stage.given.count * stage.done * stage.left}, stage.givesReal));
}

/// Beside a real signal, the constant and the Nyquist term have no imaginary
/// part. Stages would leave rounding errors there, which AdamW magnifies.
static Value weighModes(TensorBuilder &b, FourierOp op, Value modes,
                        int64_t start) {
  RankedTensorType type = getTensorType(modes);
  std::string all = Indices::ofRank(type.getRank());
  StringRef term = all;
  return b.map(
      Indices::join({term, term.substr(op.getDim(), 1), term.take_back()}, all),
      {modes, b.iota(type.getDimSize(op.getDim())), b.iota(2)},
      [&](ScalarBuilder &s) {
        Scalar twice = (s[1] + double(start)) * 2, zero = s.i32(0);
        return modulo(twice, op.getLength())
            .equals(zero)
            .select(s[2].equals(zero).selectOrZero(s[0]),
                    op.getHalf() ? s[0] * 2 : s[0]);
      });
}

Value oslo::buildFourierStages(TensorBuilder &b, FourierOp op) {
  Stages stages = chooseStages(op);
  const Stage &first = stages.front(), &last = stages.back();
  Range input = getInputRange(op), result = getResultRange(op);
  bool weighs = op.getRealInput() != op.getRealResult() &&
                (op.getHalf() || stages.size() > 1);

  Value x = b.convert(op.getInput(), b.getF32Type());
  if (weighs && op.getRealResult())
    x = weighModes(b, op, x, input.start);
  x = b.pad(x, op.getDim(), input.start % first.left,
            first.taken.count * first.left);
  for (const Stage &stage : stages)
    x = buildStage(b, op, stage, x);
  x = b.slice(x, op.getDim(), result.start % last.done, result.count);
  return weighs && op.getRealInput() ? weighModes(b, op, x, result.start) : x;
}
