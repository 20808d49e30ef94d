//===- Slices.cpp - The ops that some results need ------------------------===//

#include "passes/memory/Slices.h"

#include "dialects/oslo/TensorBuilder.h"
#include "passes/autodiff/Tallies.h"
#include "passes/codegen/fuse/Roots.h"

using namespace mlir;
using namespace oslo;

OpSet oslo::getSlice(ValueRange roots, function_ref<bool(Operation *)> follow) {
  OpSet slice;
  SmallVector<Value> pending(roots);
  while (!pending.empty())
    if (Operation *op = pending.pop_back_val().getDefiningOp();
        op && follow(op) && slice.insert(op).second)
      llvm::append_range(pending, op->getOperands());
  return slice;
}

SmallVector<Port> oslo::getResultsOfKinds(func::FuncOp graph,
                                          ArrayRef<PortKind> kinds) {
  return llvm::filter_to_vector(getResults(graph), [&](const Port &port) {
    return llvm::is_contained(kinds, port.kind);
  });
}

SmallVector<Value> oslo::getValues(ArrayRef<Port> ports) {
  return llvm::map_to_vector(ports,
                             [](const Port &port) { return port.value; });
}

OpSet oslo::getTallyReaders(func::FuncOp graph) {
  OpSet readers;
  for (const Port &port : getArguments(graph))
    if (isTally(port))
      readers.insert_range(port.value.getUsers());
  for (Operation &op : graph.front())
    if (readers.contains(&op))
      readers.insert_range(op.getUsers());
  return readers;
}

OpSet oslo::getForwardOps(func::FuncOp graph) {
  SmallVector<Port> roots = getResultsOfKinds(
      graph, {PortKind::Result, PortKind::Loss, PortKind::Output});
  roots.append(getTallies(graph));
  OpSet ops = getSlice(getValues(roots), [](Operation *) { return true; });
  for (Operation *reader : getTallyReaders(graph))
    ops.erase(reader);
  return ops;
}

OpSet oslo::getBackwardOps(func::FuncOp graph, const OpSet &forward) {
  return getSlice(getValues(getResultsOfKinds(
                      graph, {PortKind::Loss, PortKind::Output,
                              PortKind::OperandGrad, PortKind::ParameterGrad})),
                  [&](Operation *op) { return !forward.contains(op); });
}

bool oslo::isLibraryOp(Operation *op) {
  return !codegen::isFusible(op) || isa<ScatterOp>(op);
}

bool oslo::isElementwise(Operation *op) {
  return !isLibraryOp(op) && !isa<ReduceOp>(op);
}

Value oslo::addTo(Value total, Value term, bool isShared, TensorBuilder &b) {
  Operation *op = term.getDefiningOp();
  if (isShared || !(isProduct(op) || isa_and_nonnull<ScatterAddOp>(op)) ||
      getTiedOperand(cast<OpResult>(term)))
    return b.add(total, term);
  op->insertOperands(op->getNumOperands(), total);
  return term;
}
