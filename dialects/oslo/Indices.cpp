//===- Indices.cpp - Dimensions named by letters --------------------------===//

#include "dialects/oslo/Indices.h"

#include "mlir/IR/BuiltinTypes.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace oslo;

// "->ab" may have no operand or one scalar; both have one empty term here, and
// users go by the number of operands.
Indices::Indices(StringRef text) {
  auto [left, right] = text.split("->");
  left.split(operands, ',');
  result = right;
}

std::string Indices::ofRank(int64_t rank) {
  return StringRef("abcdefghijklmnopqrstuvwxyz").take_front(rank).str();
}

std::string Indices::join(ArrayRef<StringRef> operands, StringRef result) {
  return llvm::join(operands, ",") + "->" + result.str();
}

LogicalResult Indices::verify(Operation *op, StringRef text,
                              TypeRange operandTypes) {
  Indices indices(text);
  if (operandTypes.empty() && text.starts_with("->"))
    indices.operands.clear();
  if (!text.contains("->") || indices.operands.size() != operandTypes.size())
    return op->emitOpError() << "has indices \"" << text << "\", wanted "
                             << operandTypes.size() << " terms and then '->'";

  llvm::SmallDenseMap<char, int64_t> extents;
  auto verifyTerm = [&](StringRef term, Type type) -> LogicalResult {
    ArrayRef<int64_t> shape = cast<ShapedType>(type).getShape();
    if (term.size() != shape.size())
      return op->emitOpError() << "names " << term.size() << " indices in \""
                               << term << "\" for " << type;
    for (auto [index, extent] : llvm::zip_equal(term, shape)) {
      if (!llvm::isAlpha(index) || term.count(index) > 1)
        return op->emitOpError()
               << "has the term \"" << term << "\", wanted distinct letters";
      int64_t known = extents.try_emplace(index, extent).first->second;
      if (known != extent)
        return op->emitOpError()
               << "gives index '" << Twine(index) << "' the extents " << known
               << " and " << extent;
    }
    return success();
  };
  for (auto [term, type] : llvm::zip_equal(indices.operands, operandTypes))
    if (failed(verifyTerm(term, type)))
      return failure();
  return verifyTerm(indices.result, op->getResult(0).getType());
}

SmallVector<int64_t> Indices::getShape(StringRef term,
                                       TypeRange operandTypes) const {
  SmallVector<int64_t> shape(term.size());
  for (auto [operand, type] : llvm::zip(operands, operandTypes))
    for (auto [index, extent] :
         llvm::zip_equal(operand, cast<ShapedType>(type).getShape()))
      if (size_t dim = term.find(index); dim != StringRef::npos)
        shape[dim] = extent;
  return shape;
}
