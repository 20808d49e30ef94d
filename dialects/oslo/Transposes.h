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

/// Takes dimension `from` out, and puts it in again at `to`.
inline mlir::Value moveDimension(TensorBuilder &b, mlir::Value input,
                                 int64_t from, int64_t to) {
  std::string before = Indices::ofRank(getTensorType(input).getRank());
  std::string after = before;
  after.erase(from, 1).insert(to, 1, before[from]);
  return b.map(Indices::join(llvm::StringRef(before), after), input,
               [](ScalarBuilder &s) { return s[0]; });
}

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_TRANSPOSES_H
