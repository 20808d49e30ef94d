//===- ShardingRule.cpp - The factors along which an op splits ------------===//

#include "dialects/oslo/ShardingRule.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace oslo;

ShardingRule ShardingRule::fromTerms(Operation *op,
                                     ArrayRef<StringRef> operands,
                                     ArrayRef<StringRef> results) {
  ShardingRule rule;
  std::string letters;
  auto getFactors = [&](StringRef term, Type type) {
    SmallVector<int> factors;
    for (auto [letter, extent] :
         llvm::zip_equal(term, cast<ShapedType>(type).getShape())) {
      if (letter == '_') {
        factors.push_back(kWhole);
        continue;
      }
      if (letters.find(letter) == std::string::npos) {
        letters.push_back(letter);
        rule.factors.push_back({extent});
      }
      factors.push_back(static_cast<int>(letters.find(letter)));
    }
    return factors;
  };
  for (auto [term, type] : llvm::zip(operands, op->getOperandTypes()))
    rule.operands.push_back(getFactors(term, type));
  for (auto [term, type] : llvm::zip(results, op->getResultTypes()))
    rule.results.push_back(getFactors(term, type));
  return rule;
}

std::string ShardingRule::str() const {
  auto spell = [](ArrayRef<int> dims) {
    std::string term;
    for (int factor : dims)
      term.push_back(factor == kWhole ? '_' : static_cast<char>('a' + factor));
    return term;
  };
  return llvm::join(llvm::map_to_vector(operands, spell), ",") + "->" +
         llvm::join(llvm::map_to_vector(results, spell), ",");
}
