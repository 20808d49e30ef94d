//===- Sizes.h - Symbolic sizes, made concrete ------------------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_TORCH_SIZES_H
#define OSLO_TOOLS_IMPORT_TORCH_SIZES_H

#include "tools/import/torch/Program.h"

namespace oslo::torch {

/// A function of numbers, by its name in Python or in SymPy.
std::optional<Number> applyFunction(llvm::StringRef name,
                                    llvm::ArrayRef<Number> arguments);

/// Beyond 2^53, the value is clamped.
int64_t toInteger(double value);

/// The values of an export's symbols.
class Symbols {
public:
  /// Nothing if a symbol has no value.
  std::optional<int64_t> evaluate(const Size &size) const;
  std::optional<llvm::SmallVector<int64_t>>
  evaluate(const TensorInfo &info) const;

  /// Makes `size` equal `extent` if it is linear in one symbol with no value.
  void solve(const Size &size, int64_t extent);

  const llvm::StringMap<int64_t> &getValues() const { return values; }
  static std::vector<llvm::StringRef> listSymbols(const Size &size);

private:
  std::optional<Number> parse(llvm::StringRef &text, int depth) const;

  llvm::StringMap<int64_t> values;
};

} // namespace oslo::torch

#endif // OSLO_TOOLS_IMPORT_TORCH_SIZES_H
