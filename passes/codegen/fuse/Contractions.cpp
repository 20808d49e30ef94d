//===- Contractions.cpp - Contractions as batched matrix products ---------===//

#include "passes/codegen/fuse/Fuse.h"
#include "passes/codegen/fuse/Legalize.h"
#include "passes/codegen/kernel/Space.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

namespace {

/// A tensor and its indices, without those of extent one.
struct Term {
  Term(StringRef term, Value tensor)
      : tensor(tensor), indices(dropUnitIndices(term, tensor)) {}

  bool has(char index) const { return StringRef(indices).contains(index); }

  /// Its indices that `with` has and `without` lacks.
  std::string sharedOnlyWith(const Term &with, const Term &without) const {
    return filterIndices(
        indices, [&](char c) { return with.has(c) && !without.has(c); });
  }

  SmallVector<int64_t> getShape() const {
    return llvm::filter_to_vector(getTensorType(tensor).getShape(),
                                  [](int64_t extent) { return extent > 1; });
  }

  int64_t getExtent(StringRef group) const {
    int64_t product = 1;
    for (auto [index, extent] : llvm::zip_equal(indices, getShape()))
      product *= group.contains(index) ? extent : 1;
    return product;
  }

  Value tensor;
  std::string indices;
};

/// A contraction's indices by their role in C = A * B, each group in the order
/// that needs the fewest tensors moved.
struct Product {
  explicit Product(ContractOp op) : Product(op, op.getParsedIndices()) {}

  Product(ContractOp op, const Indices &indices)
      : a(indices.operands[0], op.getLhs()),
        b(indices.operands[1], op.getRhs()), c(indices.result, op.getResult()) {
    batch =
        filterIndices(c.indices, [&](char i) { return a.has(i) && b.has(i); });
    m = c.sharedOnlyWith(a, b);
    n = c.sharedOnlyWith(b, a);
    if (!isPlain(c, m, n)) {
      m = a.sharedOnlyWith(c, b);
      n = b.sharedOnlyWith(c, a);
    }
    k = getNumElements(a.tensor) >= getNumElements(b.tensor)
            ? a.sharedOnlyWith(b, c)
            : b.sharedOnlyWith(a, c);
  }

  /// Whether `term` is a batch of matrices, transposed or not.
  bool isPlain(const Term &term, const std::string &rows,
               const std::string &columns) const {
    return term.indices == batch + rows + columns ||
           term.indices == batch + columns + rows;
  }

  /// The nearest plain order of `term`: its last index stays last if it can.
  std::string getPlainOrder(const Term &term, const std::string &rows,
                            const std::string &columns) const {
    if (isPlain(term, rows, columns))
      return term.indices;
    return rows.ends_with(term.indices.back()) ? batch + columns + rows
                                               : batch + rows + columns;
  }

  Term a, b, c;
  std::string batch, m, n, k;
};

} // namespace

bool oslo::isPlainProduct(ContractOp op) {
  Product p(op);
  return p.isPlain(p.a, p.m, p.k) && p.isPlain(p.b, p.k, p.n) &&
         p.isPlain(p.c, p.m, p.n);
}

GemmShape oslo::getGemmShape(ContractOp op) {
  Product p(op);
  GemmShape shape;
  shape.swapped = p.c.indices != p.batch + p.m + p.n;
  if (shape.swapped) {
    std::swap(p.a, p.b);
    std::swap(p.m, p.n);
  }
  shape.batch = p.c.getExtent(p.batch);
  shape.m = p.c.getExtent(p.m);
  shape.n = p.c.getExtent(p.n);
  shape.k = p.a.getExtent(p.k);
  shape.transposeA = p.a.indices != p.batch + p.m + p.k;
  shape.transposeB = p.b.indices != p.batch + p.k + p.n;
  return shape;
}

Value codegen::legalizeContraction(TensorBuilder &b, ContractOp op) {
  if (isPlainProduct(op))
    return nullptr;
  Product p(op);
  std::string lhsOrder = p.getPlainOrder(p.a, p.m, p.k);
  std::string rhsOrder = p.getPlainOrder(p.b, p.k, p.n);
  std::string order = p.getPlainOrder(p.c, p.m, p.n);

  auto reorder = [&](const Term &term, StringRef to) {
    return transpose(b, b.reshape(term.tensor, term.getShape()), term.indices,
                     to);
  };
  Value lhs = reorder(p.a, lhsOrder);
  Value rhs = reorder(p.b, rhsOrder);
  Value into = op.getInto() ? b.reshape(op.getInto(), p.c.getShape()) : nullptr;
  std::string indices = Indices::join({lhsOrder, rhsOrder}, order);
  RankedTensorType type = op.getType().clone(p.c.getShape());

  Value result;
  if (order == p.c.indices) {
    result = ContractOp::create(b, type, indices, lhs, rhs, into);
  } else {
    Type element = into ? b.getF32Type() : type.getElementType();
    result = transpose(b, b.contract(indices, lhs, rhs, element), order,
                       p.c.indices);
    if (into)
      result = b.add(into, result);
  }
  return b.reshape(result, op.getType().getShape());
}
