//===- Activations.cpp - The tensors that a segment could keep ------------===//

#include "passes/memory/Activations.h"

#include "dialects/oslo/Names.h"
#include "passes/memory/Policies.h"
#include "passes/memory/Slices.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace oslo;

constexpr char kNumberSign = '#';

/// Parameters and inputs are in memory for the whole step in any case.
static bool isEdge(Value operand) { return operand.getDefiningOp<CallOp>(); }

static StringRef getInputName(SegmentOp segment, unsigned index) {
  auto names = segment->getAttrOfType<ArrayAttr>(kInputNamesAttr);
  if (names && index < names.size())
    if (auto name = dyn_cast<StringAttr>(names[index]))
      return name;
  return "";
}

//===----------------------------------------------------------------------===//
// Derived names
//===----------------------------------------------------------------------===//

/// "attention" if the first product is "attention.q_proj".
static StringRef getScope(SegmentOp segment) {
  for (Operation &op : getFunction(segment, Phase::Graph).front())
    if (StringAttr name = getActivationName(&op);
        isProduct(&op) && name && name.getValue().contains('.'))
      return name.getValue().split('.').first;
  return segment.getSymName();
}

static void deriveSegmentNames(CallOp call) {
  SegmentOp segment = getSegment(call);
  StringRef scope = getScope(segment);
  Builder b(call.getContext());
  llvm::StringMap<int> counts;
  auto derive = [&](StringRef kind) {
    int number = ++counts[kind];
    if (kind == "input" && number == 1)
      return b.getStringAttr(scope + "." + kind);
    return b.getStringAttr(scope + "." + kind + Twine(kNumberSign) +
                           Twine(number));
  };

  SmallVector<Attribute> inputs;
  for (auto [index, operand] : llvm::enumerate(call.getInputs())) {
    StringRef name = getInputName(segment, index);
    inputs.push_back(name.empty() && isEdge(operand) ? derive("input")
                                                     : b.getStringAttr(name));
  }
  segment->setAttr(kInputNamesAttr, b.getArrayAttr(inputs));

  func::FuncOp graph = getFunction(segment, Phase::Graph);
  OpSet forward = getForwardOps(graph);
  for (Operation &op : graph.front())
    if (forward.contains(&op) && !getActivationName(&op))
      op.setAttr(kNameAttr, derive(op.getName().stripDialect()));
}

void oslo::deriveNames(ModelOp model) {
  llvm::for_each(getDistinctCalls(model), deriveSegmentNames);
}

bool oslo::isNumberedName(StringRef name) { return name.contains(kNumberSign); }

//===----------------------------------------------------------------------===//
// Policies
//===----------------------------------------------------------------------===//

static llvm::StringMap<Policy> matchNames(const Activations &activations,
                                          const Policies &policies) {
  llvm::StringMap<Policy> matched;
  for (Policy policy : kPolicies)
    for (StringRef pattern : policies.getPatterns(policy))
      if (auto regex = llvm::expectedToOptional(compilePattern(pattern)))
        for (const auto &[value, form] : activations)
          if (regex->match(form.name))
            matched.try_emplace(form.name, policy);
  return matched;
}

/// The names of a tensor and of a slice or a view of it, such as a fused QKV
/// and the query.
static SmallVector<std::pair<StringRef, StringRef>>
findSlices(const Activations &activations) {
  SmallVector<std::pair<StringRef, StringRef>> slices;
  for (const auto &[value, form] : activations)
    if (Operation *op = value.getDefiningOp();
        isa_and_nonnull<SliceOp, ReshapeOp>(op) &&
        activations.contains(op->getOperand(0)))
      slices.emplace_back(activations.lookup(op->getOperand(0)).name,
                          form.name);
  return slices;
}

static void applyPolicies(Activations &activations, const Policies &policies) {
  // Where it has no policy of its own, a slice follows its source, and a source
  // is not kept on the device if a slice may not be.
  llvm::StringMap<Policy> byName = matchNames(activations, policies);
  llvm::StringSet<> barred;
  auto slices = findSlices(activations);
  for (auto [source, slice] : slices)
    if (Policy policy = byName.lookup(source); policy != Policy::Auto)
      byName.try_emplace(slice, policy);
  for (auto [source, slice] : llvm::reverse(slices)) {
    if (byName.lookup(slice) == Policy::Recompute)
      byName.try_emplace(source, Policy::Recompute);
    if (byName.lookup(slice) == Policy::Swap && !byName.contains(source))
      barred.insert(source);
  }

  for (auto &[value, form] : activations) {
    form.policy = byName.lookup(form.name);
    // Only the segment before could make an edge again.
    if (isa<OpResult>(value))
      form.isBarred =
          form.policy == Policy::Recompute || barred.contains(form.name);
    else if (form.policy == Policy::Recompute)
      form.policy = Policy::Auto;
  }
  // A view has no buffer, so its source is held in its place.
  for (auto &[value, form] : llvm::reverse(activations)) {
    auto view = value.getDefiningOp<ReshapeOp>();
    if (!view || !form.isHeld())
      continue;
    form.isPrimary = false;
    if (auto source = activations.find(view.getInput());
        source != activations.end() && !source->second.isHeld())
      source->second = {source->second.name, form.policy, /*isPrimary=*/true};
  }
}

/// A fusion goes by the last name that the model gave to any of its ops.
static Operation *findNamesake(Operation *op) {
  if (auto fusion = dyn_cast<FusionOp>(op))
    for (Operation &inner : llvm::reverse(*fusion.getBody()))
      if (StringAttr name = getActivationName(&inner);
          name && !isNumberedName(name))
        return &inner;
  return op;
}

static ActivationForm describeResult(Operation *op,
                                     const Activations &earlier) {
  Operation *namesake = findNamesake(op);
  if (StringAttr name = getActivationName(namesake))
    return {.name = name, .isPrimary = namesake->hasAttr(kNameAttr)};
  // What the partitioner adds has no name, and copies its first operand.
  StringRef source =
      op->getNumOperands() ? earlier.lookup(op->getOperand(0)).name : "";
  return {.name = source.empty() ? "resharded#1" : source};
}

Activations oslo::findActivations(func::FuncOp graph, CallOp call) {
  Activations activations;
  SegmentOp segment = getSegment(call);
  for (const Port &port : getArguments(graph))
    if (port.kind == PortKind::Operand && isEdge(call.getOperand(port.index)))
      activations[port.value] = {.name = getInputName(segment, port.index),
                                 .isPrimary = true};

  OpSet forward = getForwardOps(graph);
  for (Operation &op : graph.front()) {
    if (!forward.contains(&op))
      continue;
    ActivationForm form = describeResult(&op, activations);
    for (Value result : op.getResults())
      activations[result] = form;
  }

  if (Policies policies = Policies::readFrom(call->getParentOfType<ModelOp>());
      !policies.empty())
    applyPolicies(activations, policies);
  return activations;
}
