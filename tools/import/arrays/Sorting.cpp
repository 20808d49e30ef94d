//===- Sorting.cpp - The leading elements of short rows -------------------===//

#include "tools/import/arrays/Sorting.h"

using namespace mlir;
using namespace oslo;

std::array<Value, 2> oslo::takeSorted(ArrayBuilder &b, Value input, int64_t dim,
                                      int64_t count, bool isDescending) {
  Value rows = b.moveDim(input, dim, -1);
  int64_t width = b.extent(rows, -1);
  Value keys = b.scaled(b.cast(rows, b.promote(rows, b.getI32Type())),
                        isDescending ? -1 : 1);
  Value precedes = b.elementwise(
      {b.unsqueeze(keys, -2), b.unsqueeze(keys, -1), b.positions(width),
       b.positions(width, 0, 2)},
      [](ScalarBuilder &s) {
        return ((s[0] < s[1]) | (s[0].equals(s[1]) & (s[2] < s[3]))).toFloat();
      });
  Value lands =
      b.binary(b.unsqueeze(b.fold(Fold::Sum, precedes, -1), -2),
               b.positions(count, 0, 2), std::mem_fn(&Scalar::equals));
  std::array results{b.unsqueeze(rows, -2), b.positions(width)};
  for (Value &result : results) {
    result = b.where(lands, result, b.full({}, elementOf(result), 0));
    result = b.moveDim(b.fold(Fold::Sum, result, -1), -1, dim);
  }
  return results;
}
