//===- Expression.cpp - A scalar formula that spans several maps ----------===//

#include "passes/simplify/Expression.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace oslo;

std::string oslo::renameIndices(StringRef term, StringRef from, StringRef to) {
  std::string renamed = term.str();
  for (char &index : renamed)
    if (size_t at = from.find(index); at != StringRef::npos)
      index = to[at];
  return renamed;
}

Value Expression::read(const Named &tensor, Opens opens) {
  Value &scalar = known[{tensor.value.getAsOpaquePointer(), tensor.term}];
  if (scalar)
    return scalar;
  auto map = tensor.value.getDefiningOp<MapOp>();
  if (!map || !opens(map)) {
    leaves.push_back(tensor);
    return scalar = body.addArgument(getScalarType(tensor.value.getType()),
                                     scalars.getLoc());
  }
  Indices indices = map.getParsedIndices();
  SmallVector<Value> elements;
  for (auto [input, term] : llvm::zip(map.getInputs(), indices.operands))
    elements.push_back(
        read({input, renameIndices(term, indices.result, tensor.term)}, opens));
  return scalar = apply(map, elements);
}

Value Expression::apply(MapOp map, ValueRange elements) {
  IRMapping copies;
  copies.map(map.getBody()->getArguments(), elements);
  for (Operation &op : map.getBody()->without_terminator()) {
    Operation *copy = scalars.clone(op, copies);
    SmallVector<Value> folded;
    if (succeeded(scalars.tryFold(copy, folded)) && !folded.empty()) {
      copies.map(op.getResult(0), folded.front());
      copy->erase();
    }
  }
  return copies.lookup(map.getYielded());
}

void Expression::replaceLeaves(function_ref<Value(const Named &)> replace) {
  for (Named &leaf : leaves)
    leaf.value = replace(leaf);
  known.clear();
}

const Named *Expression::getLeaf(Value scalar) const {
  auto argument = dyn_cast<BlockArgument>(scalar);
  return argument ? &leaves[argument.getArgNumber()] : nullptr;
}

static SetVector<Value> getSlice(Value scalar) {
  SetVector<Value> values;
  values.insert(scalar);
  for (size_t visited = 0; visited < values.size(); ++visited)
    if (Operation *op = values[visited].getDefiningOp())
      values.insert_range(op->getOperands());
  return values;
}

SmallVector<Operation *> Expression::getOps(Value scalar) {
  SmallVector<Operation *> ops;
  for (Value value : getSlice(scalar))
    if (Operation *op = value.getDefiningOp())
      ops.push_back(op);
  llvm::sort(ops,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return ops;
}

SmallVector<BlockArgument> Expression::getArguments(Value scalar) const {
  SetVector<Value> slice = getSlice(scalar);
  return llvm::filter_to_vector(
      scalar.getParentBlock()->getArguments(),
      [&](BlockArgument argument) { return slice.contains(argument); });
}

SmallVector<Named> Expression::getLeaves(Value scalar) const {
  return llvm::map_to_vector(getArguments(scalar),
                             [&](Value leaf) { return *getLeaf(leaf); });
}

Value Expression::build(TensorBuilder &b, Value scalar, StringRef term,
                        RankedTensorType type) const {
  // The same letters in every map let CSE find those that are equal.
  std::string plain = Indices::ofRank(type.getRank());
  SmallVector<Value> inputs;
  SmallVector<std::string> terms;
  for (const Named &leaf : getLeaves(scalar)) {
    inputs.push_back(leaf.value);
    terms.push_back(renameIndices(leaf.term, term, plain));
  }
  std::string indices = llvm::join(terms, ",") + "->" + plain;
  return b.map(indices, inputs, type, [&](ScalarBuilder &s) {
    IRMapping copies;
    copies.map(getArguments(scalar), s.getInsertionBlock()->getArguments());
    for (Operation *op : getOps(scalar))
      s.clone(*op, copies);
    return s.wrap(copies.lookup(scalar));
  });
}
