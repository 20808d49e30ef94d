//===- RandomOps.cpp - Random keys and dropout ----------------------------===//
//
// Both expand to maps of iotas, and an iota's shard holds global positions, so
// the bits are the same under every layout.
//
//===----------------------------------------------------------------------===//

#include "dialects/oslo/Random.h"
#include "dialects/oslo/TensorBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace oslo;

constexpr uint32_t kGoldenRatio = 0x9E3779B1U;

/// MurmurHash3's finaliser.
static Scalar mixBits(Scalar x) {
  auto fold = [](Scalar x, int shift) {
    return x ^ x.apply<arith::ShRUIOp>(x.like(shift));
  };
  return fold(fold(fold(x, 16) * 0x85EBCA6BU, 13) * 0xC2B2AE35U, 16);
}

Scalar oslo::applyDropout(Scalar value, Scalar rowKey, Scalar column,
                          float rate) {
  Scalar bits = mixBits(rowKey ^ (column * kGoldenRatio));
  Scalar threshold = bits.like(static_cast<uint32_t>(double(rate) * 0x1p32));
  // With the sign bits flipped, signed order is unsigned order.
  Scalar sign = bits.like(INT32_MIN);
  return ((threshold ^ sign) <= (bits ^ sign))
      .selectOrZero(value * (1 / (1 - double(rate))));
}

LogicalResult oslo::verifyDropoutRate(Operation *op, float rate) {
  if (rate >= 0 && rate < 1)
    return success();
  return op->emitOpError() << "has a dropout rate of " << rate
                           << ", wanted at least 0 and below 1";
}

SmallVector<Value> RandomKeysOp::expand(TensorBuilder &b) {
  ArrayRef<int64_t> shape = getType().getShape();
  std::string all = Indices::ofRank(getType().getRank());
  SmallVector<StringRef> terms;
  SmallVector<Value> positions;
  for (auto [dim, extent] : llvm::enumerate(shape)) {
    terms.push_back(StringRef(all).substr(dim, 1));
    positions.push_back(b.iota(extent));
  }
  auto hash = [&](ScalarBuilder &s) {
    Scalar index = s.i32(0);
    for (auto [dim, extent] : llvm::enumerate(shape))
      index = dim ? index * double(extent) + s[dim] : s[dim];
    Scalar site = s.setting(Setting::SiteBase) + double(getSite());
    Scalar key = mixBits(s.setting(Setting::RandomKey) + site * kGoldenRatio);
    return mixBits(mixBits(index + key) ^ key);
  };
  return {b.map(Indices::join(terms, all), positions, getType(), hash)};
}

LogicalResult DropoutOp::verify() {
  if (getInput().getType() != getType() || getType().getRank() == 0)
    return emitOpError() << "takes " << getInput().getType() << " and yields "
                         << getType() << ", wanted one type of rank 1 or more";
  return verifyDropoutRate(*this, getRate().convertToFloat());
}

SmallVector<Value> DropoutOp::expand(TensorBuilder &b) {
  ArrayRef<int64_t> shape = getType().getShape();
  std::string text = Indices::ofRank(getType().getRank());
  StringRef all = text;
  Value rowKeys = RandomKeysOp::create(
      b, RankedTensorType::get(shape.drop_back(), b.getI32Type()), getSite());
  return {
      b.map(Indices::join({all, all.drop_back(), all.take_back()}, all),
            {getInput(), rowKeys, b.iota(shape.back())}, [&](ScalarBuilder &s) {
              return applyDropout(s[0], s[1], s[2], getRate().convertToFloat());
            })};
}

SmallVector<Value> DropoutOp::buildGradients(TensorBuilder &b, Value grad,
                                             ArrayRef<bool> wanted) {
  return {DropoutOp::create(b, getType(), grad, getRateAttr(), getSiteAttr())};
}
