//===- Samples.cpp - The real samples of a batch --------------------------===//

#include "dialects/oslo/Samples.h"

using namespace mlir;
using namespace oslo;

static Value numberSamples(TensorBuilder &b, int64_t batch) {
  Value numbers = b.iota(batch);
  numbers.getDefiningOp()->setAttr(kSampleNumbersAttr, b.getUnitAttr());
  return numbers;
}

static Scalar isReal(ScalarBuilder &s, Scalar number) {
  return number < s.setting(Setting::Samples);
}

Value oslo::keepRealSamples(TensorBuilder &b, Value value, int64_t dim,
                            double fill) {
  RankedTensorType type = getTensorType(value);
  std::string text = Indices::ofRank(type.getRank());
  StringRef all = text;
  return b.map(Indices::join({all, all.substr(dim, 1)}, all),
               {value, numberSamples(b, type.getDimSize(dim))},
               [&](ScalarBuilder &s) {
                 Scalar real = isReal(s, s[1]);
                 return real.select(s[0], s[0].like(fill));
               });
}

Value oslo::findKeptSamples(Value masked) {
  auto map = masked.getDefiningOp<MapOp>();
  if (!map || map.getNumOperands() != 2)
    return nullptr;
  Indices indices = map.getParsedIndices();
  Operation *numbers = map.getOperand(1).getDefiningOp();
  bool isMask = numbers && numbers->hasAttr(kSampleNumbersAttr) &&
                indices.operands[1] == indices.result.take_front();
  return isMask ? map.getOperand(0) : nullptr;
}

Value oslo::markRealSamples(TensorBuilder &b, int64_t batch) {
  return b.map(numberSamples(b, batch),
               [](ScalarBuilder &s) { return isReal(s, s[0]).toFloat(); });
}
