//===- Split.cpp - From one graph to the functions that run ---------------===//

#include "passes/memory/Split.h"

#include "dialects/oslo/Names.h"
#include "dialects/oslo/TensorBuilder.h"
#include "passes/autodiff/Tallies.h"
#include "passes/codegen/fuse/InPlace.h"
#include "passes/memory/Pieces.h"
#include "passes/memory/TensorLabel.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace oslo;

namespace {
/// Builds the last function first, so that each knows what later ones need.
class Splitter {
public:
  Splitter(func::FuncOp graph, const Activations &activations, OpSet recomputed,
           StringRef name)
      : graph(graph), activations(activations),
        recomputed(std::move(recomputed)), forward(getForwardOps(graph)),
        backward(getBackwardOps(graph, forward)) {
    OpBuilder b(graph.getContext());
    segment = SegmentOp::create(b, graph.getLoc(), name);
    segment->getRegion().emplaceBlock();
    for (Port port : getArguments(graph)) {
      port.policy = activations.lookup(port.value).policy;
      arguments[port.value] = port;
    }
  }

  void buildPasses();
  void buildOnePass();
  void buildCount();

  OwningOpRef<SegmentOp> segment;

private:
  OpSet findWeightGradOps();
  OpSet getBackwardSlice(ValueRange roots);
  Value findSavedToOverwrite(Value value) const;
  bool canRunInForward(Value value);
  void moveGradientsToForward();
  Port getSource(Value value);
  void build(Phase phase, const OpSet &ops, SmallVector<Port> results);

  bool isKept(Operation *op) const {
    return forward.contains(op) && !recomputed.contains(op);
  }

  /// A gradient has the name and the policy of the activation that it replaces.
  ActivationForm getForm(Value value) const {
    return activations.lookup(replaced.lookup_or(value, value));
  }

  func::FuncOp graph;
  const Activations &activations;
  OpSet recomputed, forward, backward;
  DenseMap<Value, Port> arguments;
  llvm::MapVector<Value, Port> saved, deferred;
  /// What each gradient that the forward function makes is written over.
  DenseMap<Value, Value> replaced;
};
} // namespace

static bool isCopy(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  return isa<SliceOp, ReshapeOp>(op) ||
         (map && isa<BlockArgument>(map.getYielded()));
}

static bool feedsOnly(Operation *op, const OpSet &ops) {
  return llvm::all_of(op->getUsers(), [&](Operation *user) {
    return ops.contains(user) || (isCopy(user) && feedsOnly(user, ops));
  });
}

/// The products that only parameters' gradients need, and what follows them.
/// Cheaper sums stay with the input gradients, in whose kernels they are free.
/// What is gathered for those products alone is handed over as a shard.
OpSet Splitter::findWeightGradOps() {
  OpSet urgent = getBackwardSlice(getValues(getResultsOfKinds(
      graph, {PortKind::Loss, PortKind::Output, PortKind::OperandGrad})));
  OpSet ops;
  auto mayWait = [&](Operation *op) {
    return backward.contains(op) && !urgent.contains(op);
  };
  auto spread = [&] {
    for (Operation &op : graph.front())
      if (mayWait(&op) && (isProduct(&op) || isa<ScatterAddOp>(op) ||
                           llvm::any_of(op.getOperands(), [&](Value operand) {
                             return ops.contains(operand.getDefiningOp());
                           })))
        ops.insert(&op);
  };
  spread();
  for (CollectiveOp gather : graph.getOps<CollectiveOp>()) {
    if (gather.getKind() != Collective::AllGather || !mayWait(gather) ||
        !feedsOnly(gather, ops))
      continue;
    ops.insert(gather);
    ops.insert_range(getSlice(gather.getInput(), [&](Operation *op) {
      return mayWait(op) && isCopy(op) && op->hasOneUse();
    }));
  }
  spread();
  return ops;
}

OpSet Splitter::getBackwardSlice(ValueRange roots) {
  return getSlice(roots, [&](Operation *op) { return !isKept(op); });
}

/// A saved tensor that is needed only to compute `value`, element for element.
/// So a gradient that takes its place needs no second buffer.
Value Splitter::findSavedToOverwrite(Value value) const {
  auto map = value.getDefiningOp<MapOp>();
  if (!map || !backward.contains(map))
    return nullptr;
  auto isInBackward = [&](OpOperand &use) { return !isKept(use.getOwner()); };
  Indices indices = map.getParsedIndices();
  for (auto [operand, term] : llvm::zip(map.getInputs(), indices.operands)) {
    if (term != indices.result || operand.getType() != value.getType() ||
        llvm::count_if(operand.getUses(), isInBackward) != 1)
      continue;
    if (isKept(operand.getDefiningOp()))
      return operand;
    if (Value found = findSavedToOverwrite(operand))
      return found;
  }
  return nullptr;
}

/// Whether `value` waits for no other segment's gradient, and for no product,
/// reduction or collective of the backward pass.
bool Splitter::canRunInForward(Value value) {
  auto isLate = [&](Value operand) {
    return arguments.contains(operand) &&
           (arguments[operand].kind == PortKind::ResultGrad ||
            isTally(arguments[operand]));
  };
  return llvm::all_of(getBackwardSlice(value), [&](Operation *op) {
    return (forward.contains(op) || isElementwise(op)) &&
           llvm::none_of(op->getOperands(), isLate);
  });
}

/// A gradient that a product needs in memory, and that would overwrite a saved
/// tensor, is saved in its place if the forward function can make it. So the
/// kernel that reads the logits for the loss also writes their gradient.
void Splitter::moveGradientsToForward() {
  for (Operation &op : llvm::reverse(graph.front())) {
    if (!isa<MapOp>(op) || llvm::none_of(op.getUsers(), [](Operation *user) {
          return isProduct(user) || isa<ReshapeOp>(user);
        }))
      continue;
    Value gradient = op.getResult(0);
    Value overwritten = findSavedToOverwrite(gradient);
    if (!overwritten || !canRunInForward(gradient))
      continue;
    replaced[gradient] = overwritten;
    backward.erase(&op);
    forward.insert(&op);
  }
}

/// Where a function gets a value that it does not compute.
Port Splitter::getSource(Value value) {
  if (isa<BlockArgument>(value))
    return arguments[value];
  bool isSaved = isKept(value.getDefiningOp());
  auto &handed = isSaved ? saved : deferred;
  Port port{isSaved ? PortKind::Saved : PortKind::Deferred,
            unsigned(handed.size())};
  if (isSaved)
    port.policy = getForm(value).policy;
  if (Value overwritten = findSavedToOverwrite(value))
    port = getSource(overwritten);
  port.value = value;
  return handed.try_emplace(value, port).first->second;
}

/// These have served, and would keep equal kernels apart.
static void removeNotes(Operation *op) {
  for (StringRef note : {kAttentionInsideAttr, kNameAttr, kPartOfAttr})
    op->removeDiscardableAttr(note);
}

static void moveUpToOperands(Operation *op) {
  Operation *place = op;
  while (place->getPrevNode() &&
         !llvm::is_contained(place->getPrevNode()->getUsers(), op))
    place = place->getPrevNode();
  op->moveBefore(place);
}

void Splitter::build(Phase phase, const OpSet &ops, SmallVector<Port> results) {
  if (results.empty())
    return;
  func::FuncOp function = createFunction(graph.getLoc(), getPhaseName(phase));
  segment->getBody()->push_front(function);
  TensorBuilder b(graph.getLoc(), graph.getContext());
  b.setInsertionPointToEnd(&function.front());

  IRMapping copies;
  auto get = [&](Value value) {
    if (Value copy = copies.lookupOrNull(value))
      return copy;
    Value argument =
        addArgument(function, getSource(value), value.getType()).value;
    // Reports find an activation's buffer in the program by this.
    if (StringRef name = getForm(value).name; !name.empty())
      argument.setLoc(addTensorLabel(argument.getLoc(), name, value.getType()));
    copies.map(value, argument);
    return argument;
  };
  for (Operation &op : graph.front()) {
    if (!ops.contains(&op))
      continue;
    llvm::for_each(op.getOperands(), get);
    Operation *copy = b.clone(op, copies);
    copy->walk(removeNotes);
    // The fuser is greedy, and behind the loss's sum it would find a gradient
    // too late to join the kernel that reads the same rows.
    if (phase == Phase::Forward &&
        (backward.contains(&op) || replaced.contains(op.getResult(0))))
      moveUpToOperands(copy);
  }

  // One image is a large part of a convolutional network's peak, so its
  // gradient takes one buffer. Elsewhere, that would keep kernels from being
  // joined across calls.
  bool convolves = !function.getOps<ConvolutionOp>().empty();
  SmallVector<size_t> inPlace;
  for (auto [number, port] : llvm::enumerate(results)) {
    if ((phase == Phase::Forward && replaced.contains(port.value)) ||
        (port.kind == PortKind::OperandGrad && convolves))
      inPlace.push_back(number);
    bool isShared = !port.value.hasOneUse();
    port.value = get(port.value);
    if (llvm::is_contained(
            {PortKind::ParameterGrad, PortKind::Loss, PortKind::Count},
            port.kind))
      port.value =
          addTo(addArgument(function, port, port.value.getType()).value,
                port.value, isShared, b);
  }
  setResults(function, results);
  for (size_t number : inPlace)
    function.setResultAttr(number, kInPlaceAttr, b.getUnitAttr());
}

void Splitter::buildPasses() {
  moveGradientsToForward();
  OpSet weightOps = findWeightGradOps();
  SmallVector<Port> inputResults, weightResults;
  for (const Port &port : getResultsOfKinds(
           graph, {PortKind::OperandGrad, PortKind::ParameterGrad}))
    (weightOps.contains(port.value.getDefiningOp()) ? weightResults
                                                    : inputResults)
        .push_back(port);
  SmallVector<Port> forwardResults = getTallies(graph);
  for (const Port &port : getResultsOfKinds(
           graph, {PortKind::Result, PortKind::Loss, PortKind::Output}))
    (backward.contains(port.value.getDefiningOp()) ? inputResults
                                                   : forwardResults)
        .push_back(port);

  SmallVector<Value> inputRoots = getValues(inputResults);
  for (Operation *op : weightOps)
    for (Value operand : op->getOperands())
      if (Operation *source = operand.getDefiningOp();
          backward.contains(source) && !weightOps.contains(source))
        inputRoots.push_back(operand);
  OpSet inputOps = getBackwardSlice(inputRoots);

  // Recomputing an elementwise op twice costs less than handing its result
  // over, and a view of a buffer is never handed over.
  build(Phase::WeightGrads,
        getSlice(getValues(weightResults),
                 [&](Operation *op) {
                   if (isKept(op))
                     return false;
                   return !inputOps.contains(op) || isa<ReshapeOp>(op) ||
                          (forward.contains(op) && isElementwise(op));
                 }),
        weightResults);

  llvm::append_range(inputResults, llvm::make_second_range(deferred));
  build(Phase::InputGrads, getBackwardSlice(getValues(inputResults)),
        inputResults);

  llvm::append_range(forwardResults, llvm::make_second_range(saved));
  build(Phase::Forward,
        getSlice(getValues(forwardResults), [](Operation *) { return true; }),
        forwardResults);
}

void Splitter::buildOnePass() {
  SmallVector<Port> results = getResultsOfKinds(
      graph, {PortKind::Loss, PortKind::Output, PortKind::OperandGrad,
              PortKind::ParameterGrad});
  build(Phase::InputGrads, getBackwardSlice(getValues(results)), results);
  SmallVector<Port> tallies = getTallies(graph);
  build(Phase::Forward,
        getSlice(getValues(tallies), [](Operation *) { return true; }),
        tallies);
}

void Splitter::buildCount() {
  SmallVector<Port> count = getResultsOfKinds(graph, PortKind::Count);
  llvm::erase_if(count, isTally);
  build(Phase::Count,
        getSlice(getValues(count), [](Operation *) { return true; }), count);
}

OwningOpRef<SegmentOp> oslo::splitGraph(func::FuncOp graph,
                                        const Activations &activations,
                                        const OpSet &recomputed,
                                        StringRef name) {
  Splitter splitter(graph, activations, recomputed, name);
  splitter.buildPasses();
  splitter.buildCount();
  return std::move(splitter.segment);
}

llvm::Expected<OwningOpRef<SegmentOp>>
oslo::splitGraphInPieces(func::FuncOp graph, const Activations &activations,
                         int64_t pieces, StringRef name) {
  auto refuse = [&](const Twine &why) {
    return llvm::createStringError("cannot cut '" + name + "' into " +
                                   Twine(pieces) + " pieces: " + why);
  };
  if (getResultsOfKinds(graph, {PortKind::Loss, PortKind::Output}).empty() ||
      !getResultsOfKinds(graph, PortKind::Result).empty())
    return refuse("only the segment that ends in the loss can be cut");
  for (const auto &[value, form] : activations)
    if (form.isHeld() && isa<OpResult>(value))
      return refuse("the policy for " + form.name + " needs it whole");

  Splitter splitter(graph, activations, getForwardOps(graph), name);
  splitter.buildOnePass();
  splitter.buildCount();
  if (failed(cutIntoPieces(getFunction(*splitter.segment, Phase::InputGrads),
                           pieces)))
    return refuse("its largest product has no dimension of that length along "
                  "which its work can be divided");
  return std::move(splitter.segment);
}
