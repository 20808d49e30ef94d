//===- GraphFolding.cpp - Fewer nodes for a picture -----------------------===//

#include "passes/plan/json/GraphFolding.h"

#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace oslo;

static bool onlyRearranges(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  return map ? map.getBody()->without_terminator().empty()
             : isa<ReshapeOp, SliceOp, PadOp, ConcatOp>(op);
}

namespace {
class GraphFolder {
public:
  GraphFolder(func::FuncOp graph, CallOp call);
  std::vector<OpGroup> run();

private:
  struct Place {
    unsigned number = 0;
    /// The most ops that stay apart on any path up to and including it.
    unsigned depth = 0;
    bool staysApart = false, isBackward = false;
  };

  void joinPointwise();
  void joinToNeighbour(const OpGroup &group);
  std::vector<OpGroup> collect() const;

  /// In the order of the graph.
  llvm::MapVector<Operation *, Place> places;
  llvm::IntEqClasses groups;
};
} // namespace

GraphFolder::GraphFolder(func::FuncOp graph, CallOp call) {
  DenseSet<Value> parameters;
  for (const Port &port : getArguments(graph))
    if (port.kind == PortKind::Operand &&
        call.getOperand(port.index).getDefiningOp<ParameterOp>())
      parameters.insert(port.value);
  auto isParameter = [&](Value value) { return parameters.contains(value); };
  OpSet backward = getBackwardOps(graph, getForwardOps(graph));

  for (Operation &op : graph.front().without_terminator()) {
    Place place{.number = unsigned(places.size()),
                .staysApart = isLibraryOp(&op) || isa<PoolOp, UnpoolOp>(op) ||
                              appliesWeight(&op, isParameter),
                .isBackward = backward.contains(&op)};
    bool isConstant = !isa<CollectiveOp>(op);
    for (Value operand : op.getOperands()) {
      Operation *source = operand.getDefiningOp();
      isConstant &= source && !places.contains(source);
      place.depth = std::max(place.depth, places.lookup(source).depth);
    }
    place.depth += place.staysApart;
    if (!isConstant)
      places[&op] = place;
  }
  groups.grow(places.size());
}

/// A path between two ops of equal depth meets no op that stays apart.
void GraphFolder::joinPointwise() {
  for (auto [op, place] : places)
    for (Operation *user : op->getUsers())
      if (const auto *next = places.find(user);
          next != places.end() && !place.staysApart &&
          next->second.depth == place.depth &&
          next->second.isBackward == place.isBackward)
        groups.join(place.number, next->second.number);
}

/// To the only group that it reads, or else to the only one that reads it.
void GraphFolder::joinToNeighbour(const OpGroup &group) {
  // Stands for a port, and for the other pass.
  unsigned outside = places.size();
  unsigned own = groups.findLeader(places[group.ops.front()].number);
  auto getGroup = [&](Operation *op) {
    const auto *found = places.find(op);
    return found != places.end() && found->second.isBackward == group.isBackward
               ? groups.findLeader(found->second.number)
               : outside;
  };
  llvm::SmallSetVector<unsigned, 4> sources, readers;
  for (Operation *op : group.ops) {
    for (Value operand : op->getOperands())
      if (Operation *source = operand.getDefiningOp();
          !source || places.contains(source))
        sources.insert(getGroup(source));
    for (Operation *user : op->getUsers())
      // The other pass is a picture of its own.
      if (!places.contains(user) || getGroup(user) != outside)
        readers.insert(getGroup(user));
  }
  for (auto *side : {&sources, &readers}) {
    side->remove(own);
    if (side->size() == 1 && side->front() != outside) {
      groups.join(own, side->front());
      return;
    }
  }
}

std::vector<OpGroup> GraphFolder::collect() const {
  llvm::MapVector<unsigned, OpGroup> byLeader;
  for (auto [op, place] : places) {
    OpGroup &group = byLeader[groups.findLeader(place.number)];
    group.ops.insert(place.staysApart ? group.ops.begin() : group.ops.end(),
                     op);
    group.isBackward = place.isBackward;
  }
  auto values = llvm::make_second_range(byLeader);
  return {values.begin(), values.end()};
}

std::vector<OpGroup> GraphFolder::run() {
  joinPointwise();
  for (const OpGroup &group : collect())
    if (llvm::all_of(group.ops, onlyRearranges))
      joinToNeighbour(group);
  return collect();
}

std::vector<OpGroup> oslo::foldGraph(func::FuncOp graph, CallOp call) {
  return GraphFolder(graph, call).run();
}
