//===- Follower.cpp - A forward-only model, cut as its leader is ----------===//

#include "passes/segment/Follower.h"

#include "dialects/oslo/TensorBuilder.h"
#include "passes/forward/Modes.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace oslo;

Follower::Follower(ModelOp leader, EntryPoint entry)
    : leader(leader), entry(entry),
      module(ModuleOp::create(leader.getLoc(), stringifyEntryPoint(entry))) {
  model = cast<ModelOp>(leader->clone(copies));
  module->push_back(model);
}

void Follower::noteCuts(ArrayRef<Piece> pieces) {
  // Ops come and go before the numbers are read, so they ride on the ops.
  Builder b(model.getContext());
  for (auto [number, piece] : llvm::enumerate(pieces)) {
    for (Operation *op : piece.own)
      copies.lookup(op)->setAttr(kFollowsAttr, b.getIndexAttr(int64_t(number)));
    for (Value operand : piece.operands)
      if (auto parameter = operand.getDefiningOp<ParameterOp>())
        holders[parameter.getName()].push_back(number);
  }
  numPieces = pieces.size();

  keepForward(model, entry);
  for (Operation &op : *model.getBody()) {
    if (auto number = op.removeDiscardableAttr(kFollowsAttr))
      homes[&op] = cast<IntegerAttr>(number).getInt();
    if (isa<MetricOp>(op))
      homes[&op] = numPieces - 1;
    if (auto parameter = dyn_cast<ParameterOp>(op);
        parameter && holders.contains(parameter.getName()))
      homes[&op] = holders[parameter.getName()].front();
  }
}

/// One for each of the leader's. An op that the leader lacks runs as soon as it
/// can.
std::vector<Piece> Follower::cutIntoPieces(const Outliner &outliner) {
  std::vector<Piece> pieces(numPieces);
  for (auto [piece, call] : llvm::zip_equal(pieces, leader.getOps<CallOp>()))
    piece.kin = call.getCalleeAttr();
  for (Operation &op : model.getBody()->without_terminator()) {
    size_t home = homes.lookup(&op);
    for (Value operand : op.getOperands())
      home = std::max(home, homes.lookup(operand.getDefiningOp()));
    homes[&op] = home;
    if (outliner.isUnique(&op) && !isa<ParameterOp>(op))
      pieces[home].own.push_back(&op);
  }
  outliner.complete(pieces);
  return pieces;
}

/// A parameter that a piece reads, and its leader does not, comes as an edge
/// from the first piece that has it. Gives whether there was one.
bool Follower::addRelays(ArrayRef<Piece> pieces) {
  SetVector<ParameterOp> absent;
  for (auto [number, piece] : llvm::enumerate(pieces))
    for (Value operand : piece.operands)
      if (auto parameter = operand.getDefiningOp<ParameterOp>();
          parameter &&
          !llvm::is_contained(holders[parameter.getName()], number))
        absent.insert(parameter);
  for (ParameterOp parameter : absent) {
    Value relay =
        TensorBuilder(parameter->getNextNode()).stopGradient(parameter);
    parameter.getResult().replaceAllUsesExcept(relay, relay.getDefiningOp());
    relays.insert(relay.getDefiningOp());
  }
  return !absent.empty();
}

void Follower::segment() {
  ModuleOp outer = leader.getParentOp();
  for (ParameterOp parameter : model.getOps<ParameterOp>())
    if (!parameter->use_empty() && !holders.contains(parameter.getName()))
      return blameTrainingPlan(outer, entry,
                               "that reads the parameter '" +
                                   parameter.getName() +
                                   "', which training does not hold");

  std::vector<Piece> pieces;
  do
    pieces = cutIntoPieces(Outliner(model, relays));
  while (addRelays(pieces));

  SmallVector<int64_t> numbers;
  for (auto [number, piece] : llvm::enumerate(pieces))
    if (!piece.own.empty())
      numbers.push_back(int64_t(number));
  llvm::erase_if(pieces, [](const Piece &piece) { return piece.own.empty(); });
  Outliner(model, relays).outline(pieces);
  Builder b(model.getContext());
  for (auto [call, number] : llvm::zip_equal(model.getOps<CallOp>(), numbers))
    call->setAttr(kFollowsAttr, b.getI64IntegerAttr(number));
  SymbolTable(outer).insert(module.release());
}
