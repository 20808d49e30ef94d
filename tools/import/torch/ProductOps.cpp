//===- ProductOps.cpp - Matrix products and attention ---------------------===//

#include "tools/import/torch/Layers.h"
#include "tools/import/torch/Ops.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace mlir;
using namespace oslo;
using namespace oslo::torch;

static Results linear(Call &call) {
  return buildLinear(call.b, call.self(), call.tensor("weight"),
                     call.optionalTensor("bias"));
}

static Results addProduct(Call &call) {
  ArrayBuilder &b = call.b;
  Value product = b.scaled(
      b.matmul(call.tensor("mat1|batch1|mat"), call.tensor("mat2|batch2|vec")),
      call.number("alpha", 1));
  if (call.isOneOf("addbmm"))
    product = b.fold(Fold::Sum, product, 0);
  double beta = call.number("beta", 1);
  return beta == 0 ? product : b.plus(product, b.scaled(call.self(), beta));
}

static Results bilinear(Call &call) {
  ArrayBuilder &b = call.b;
  Value first = call.tensor("input1");
  std::string rows = Indices::ofRank(std::max<int64_t>(rankOf(first) - 1, 0));
  Value half =
      b.einsum(rows + "x,zxy->" + rows + "zy", {first, call.tensor("weight")});
  Value product = b.einsum(rows + "zy," + rows + "y->" + rows + "z",
                           {half, call.tensor("input2")});
  return call.has("bias") ? b.plus(product, call.tensor("bias")) : product;
}

static Results tensorDot(Call &call) {
  ArrayBuilder &b = call.b;
  Value lhs = call.self(), rhs = call.tensor("other");
  std::string left = Indices::ofRank(rankOf(lhs)), result;
  std::string right = StringRef(Indices::ofRank(rankOf(rhs))).upper();
  for (auto [from, to] :
       llvm::zip(b.resolveDims(call.integers("dims_self"), rankOf(lhs)),
                 b.resolveDims(call.integers("dims_other"), rankOf(rhs))))
    right[to] = left[from];
  for (char index : left + right)
    if (llvm::count(left + right, index) == 1)
      result += index;
  return b.einsum(left + "," + right + "->" + result, {lhs, rhs});
}

static Results cross(Call &call) {
  ArrayBuilder &b = call.b;
  Value lhs = call.self(), rhs = call.tensor("other");
  int64_t first = llvm::find(shapeOf(lhs), 3) - shapeOf(lhs).begin();
  int64_t dim = call.integer("dim", call.getOp() == "cross" ? first : -1);
  auto product = [&](int64_t left, int64_t right) {
    return b.times(b.slice(lhs, dim, left, 1), b.slice(rhs, dim, right, 1));
  };
  return b.concat({b.minus(product(1, 2), product(2, 1)),
                   b.minus(product(2, 0), product(0, 2)),
                   b.minus(product(0, 1), product(1, 0))},
                  dim);
}

//===----------------------------------------------------------------------===//
// Einsum
//===----------------------------------------------------------------------===//

/// Spells out "..." with the last of `spare`, so that `term` has `rank`
/// letters.
static std::string expandEllipsis(StringRef term, int64_t rank,
                                  StringRef spare) {
  if (!term.contains("..."))
    return term.str();
  auto [before, after] = term.split("...");
  int64_t count = rank - std::ssize(before) - std::ssize(after);
  return (before + spare.take_back(std::max<int64_t>(count, 0)) + after).str();
}

/// Gives the operands' terms and then the result's, all in plain letters.
static SmallVector<std::string> parseEquation(StringRef given,
                                              ValueRange operands) {
  std::string equation = given.str(), spare;
  std::erase(equation, ' ');
  for (char letter : llvm::seq_inclusive<char>('A', 'z'))
    if (llvm::isAlpha(letter) && !given.contains(letter))
      spare += letter;
  Indices indices(equation);
  SmallVector<std::string> terms;
  for (auto [term, operand] : llvm::zip(indices.operands, operands))
    terms.push_back(expandEllipsis(term, rankOf(operand), spare));
  std::string all = llvm::join(terms, "");
  std::erase_if(spare,
                [&](char letter) { return !llvm::is_contained(all, letter); });

  std::string result = indices.result.str();
  if (!given.contains("->")) {
    result = "...";
    for (char letter : llvm::seq_inclusive<char>('A', 'z'))
      if (given.count(letter) == 1)
        result += letter;
  }
  terms.push_back(expandEllipsis(result, INT32_MAX, spare));
  return terms;
}

/// Leaves each index of `term` once, as "ii" asks for.
static Value takeDiagonals(ArrayBuilder &b, Value operand, std::string &term) {
  for (int64_t dim = std::ssize(term) - 1; dim > 0; --dim) {
    auto first = int64_t(term.find(term[dim]));
    if (first == dim)
      continue;
    int64_t extent = b.extent(operand, dim), rank = rankOf(operand);
    Value only = b.elementwise(
        {operand, b.positions(extent, first, rank),
         b.positions(extent, dim, rank)},
        [](ScalarBuilder &s) { return s[1].equals(s[2]).selectOrZero(s[0]); });
    operand = b.fold(Fold::Sum, only, dim);
    term.erase(dim, 1);
  }
  return operand;
}

/// Multiplies from the left, and sums over each index as soon as it can.
static Results einsum(Call &call) {
  SmallVector<Value> operands = call.tensors("tensors");
  SmallVector<std::string> terms =
      parseEquation(call.text("equation"), operands);
  if (!call.b.require(!operands.empty() && terms.size() == operands.size() + 1,
                      "has {0} operands for \"{1}\"", operands.size(),
                      call.text("equation")))
    return {};
  for (auto [operand, term] : llvm::zip(operands, terms))
    operand = takeDiagonals(call.b, operand, term);
  if (operands.size() == 1)
    return call.b.einsum(terms[0] + "->" + terms[1], operands);
  Value product = operands[0];
  std::string term = terms[0];
  for (size_t next = 1; next < operands.size(); ++next) {
    std::string later = llvm::join(ArrayRef(terms).drop_front(next + 1), "");
    std::string kept;
    for (char index : term + terms[next])
      if (llvm::is_contained(later, index) && !llvm::is_contained(kept, index))
        kept += index;
    if (next + 1 == operands.size())
      kept = later;
    product = call.b.einsum(Indices::join({term, terms[next]}, kept),
                            {product, operands[next]});
    term = kept;
  }
  return product;
}

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

static Value repeatHeads(ArrayBuilder &b, Value input, int64_t heads) {
  int64_t own = b.extent(input, -3);
  if (own == heads || own == 0 || b.hasComplaint())
    return input;
  Extents shape(shapeOf(input)), spread(shape);
  spread.insert(spread.end() - 2, heads / own);
  shape.end()[-3] = heads;
  return b.reshape(b.broadcast(b.unsqueeze(input, -3), spread), shape);
}

static Results attention(Call &call) {
  ArrayBuilder &b = call.b;
  Value query = call.tensor("query"), key = call.tensor("key");
  Value value = call.tensor("value");
  if (call.flag("enable_gqa", call.getOp().starts_with("_"))) {
    key = repeatHeads(b, key, b.extent(query, -3));
    value = repeatHeads(b, value, b.extent(query, -3));
  }
  double depth = double(b.extent(query, -1));
  Value scores = b.scaled(b.matmul(query, b.moveDim(key, -1, -2)),
                          call.number("scale", 1 / std::sqrt(depth)));
  Value hidden = b.scalar(-INFINITY);
  if (call.flag("is_causal")) {
    Value isEarlier =
        b.binary(b.positions(b.extent(scores, -1)),
                 b.positions(b.extent(scores, -2), 0, 2),
                 [](Scalar column, Scalar row) { return column <= row; });
    scores = b.where(isEarlier, scores, hidden);
  }
  if (Value mask = call.optionalTensor("attn_mask|attn_bias"))
    scores = isFloatTensor(mask) ? b.plus(scores, mask)
                                 : b.where(mask, scores, hidden);
  Value weights = buildDropout(call, buildSoftmax(b, scores, -1),
                               call.number("dropout_p", 0));
  return b.matmul(weights, value);
}

void oslo::torch::addProductOps(Table &table) {
  table.addRowWise("linear", linear);
  table.add("matmul linalg_matmul mm bmm mv dot", [](Call &call) {
    return call.b.matmul(call.self(), call.tensor("other|mat2|vec|tensor"));
  });
  table.add("addbmm addmm addmv baddbmm", addProduct);
  table.add("outer ger", [](Call &call) {
    return call.b.einsum("a,b->ab", {call.self(), call.tensor("vec2")});
  });
  table.add("inner", [](Call &call) {
    call.b.require(rankOf(call.tensor("other")) <= 2,
                   "is supported only with a vector or a matrix");
    return buildLinear(call.b, call.self(), call.tensor("other"), /*bias=*/{});
  });
  table.add("linalg_vecdot", [](Call &call) {
    return call.b.fold(Fold::Sum, call.b.times(call.self(), call.tensor("y")),
                       call.integer("dim", -1));
  });
  table.add("bilinear", bilinear);
  table.add("tensordot", tensorDot);
  table.add("cross linalg_cross", cross);
  table.add("einsum", einsum);
  table.add("scaled_dot_product_attention "
            "_scaled_dot_product_flash_attention_for_cpu "
            "_scaled_dot_product_flash_attention "
            "_scaled_dot_product_efficient_attention "
            "_scaled_dot_product_cudnn_attention",
            attention);
}
