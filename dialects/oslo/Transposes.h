//===- Transposes.h - Turning a tensor's elements into runs -----*- C++ -*-===//

#ifndef OSLO_DIALECTS_OSLO_TRANSPOSES_H
#define OSLO_DIALECTS_OSLO_TRANSPOSES_H

#include "dialects/oslo/TensorBuilder.h"

namespace oslo {

/// Takes `input` as [first, second, rest], and swaps the first two.
inline mlir::Value swapLeading(TensorBuilder &b, mlir::Value input,
                               int64_t first, int64_t second) {
  int64_t rest = getTensorType(input).getNumElements() / first / second;
  return b.map("abc->bac", b.reshape(input, {first, second, rest}),
               [](ScalarBuilder &s) { return s[0]; });
}

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_TRANSPOSES_H
