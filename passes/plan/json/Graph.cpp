//===- Graph.cpp - The model's graph, for reports -------------------------===//

#include "passes/plan/json/Graph.h"

#include "passes/plan/json/GraphDataflow.h"
#include "passes/plan/json/Mesh.h"
#include "passes/plan/problem/Layers.h"
#include "passes/schedule/StateRules.h"

#include "dialects/oslo/Names.h"

using namespace mlir;
using namespace oslo;
using llvm::json::Array;
using llvm::json::fixUTF8;
using llvm::json::Object;

namespace {
class GraphWriter {
public:
  GraphWriter(const Problem &problem, const Plan &plan);
  void run(Object &detail);

private:
  Array describeCalls(MutableArrayRef<SegmentDataflow> dataflows) const;
  Array describeEdges() const;
  Object describeState(ParameterOp parameter) const;

  const Problem &problem;
  const Plan &plan;
  MeshAttr mesh;
  Sharding sharding;
  Hardware hardware;
  /// Of each call among the calls, and of each parameter among those.
  DenseMap<Operation *, size_t> positions;
};
} // namespace

GraphWriter::GraphWriter(const Problem &problem, const Plan &plan)
    : problem(problem), plan(plan), mesh(plan.layout.mesh),
      sharding(llvm::cantFail(
          Sharding::create(problem.getModel(), problem.classes, plan.layout))),
      hardware(problem, plan.layout) {
  for (auto [index, call] : llvm::enumerate(problem.calls))
    positions[call] = index;
  for (auto [index, parameter] :
       llvm::enumerate(problem.getModel().getOps<ParameterOp>()))
    positions[parameter] = index;
}

Array GraphWriter::describeCalls(
    MutableArrayRef<SegmentDataflow> dataflows) const {
  std::vector<bool> links = findLayerLinks(problem.segmentOfCall);
  Array json;
  int64_t block = 0;
  for (auto [index, segment] : llvm::enumerate(problem.segmentOfCall)) {
    Array parameters;
    for (Value operand : problem.calls[index]->getOperands()) {
      auto parameter = operand.getDefiningOp<ParameterOp>();
      parameters.push_back(parameter ? std::optional(positions.at(parameter))
                                     : std::nullopt);
    }
    json.push_back(Object{{"segment", segment},
                          {"block", block},
                          {"fates", dataflows[segment].addCall(index)},
                          {"parameters", std::move(parameters)}});
    block += !links[index];
  }
  return json;
}

/// Those that skip a call or leave a part.
Array GraphWriter::describeEdges() const {
  Array json;
  for (size_t to : llvm::seq(problem.calls.size())) {
    CallOp call = problem.calls[to];
    SegmentOp segment = getSegment(call);
    auto names = segment->getAttrOfType<ArrayAttr>(kInputNamesAttr);
    for (auto [index, edge] : llvm::enumerate(call.getInputs())) {
      auto producer = edge.getDefiningOp<CallOp>();
      if (!producer)
        continue;
      size_t from = positions.at(producer);
      if (from + 1 == to && plan.isSamePart(from, to))
        continue;
      bool hasGradient =
          llvm::any_of(getResults(getFunction(segment, Phase::Graph)),
                       [&](const Port &port) {
                         return port.is(PortKind::OperandGrad, index);
                       });
      json.push_back(
          Object{{"from", from},
                 {"to", to},
                 {"gradient", hasGradient},
                 {"tensor",
                  describeTensor(cast<StringAttr>(names[index]), edge.getType(),
                                 sharding.getLayout(edge), mesh)}});
    }
  }
  return json;
}

Object GraphWriter::describeState(ParameterOp parameter) const {
  LayoutAttr layout = sharding.getLayout(parameter);
  AxisSet replicas = getReplicaAxes(layout, mesh);
  StateRules rules{plan.layout.zero,
                   mesh.getSize(replicas),
                   Offload::None,
                   problem.request.optimizer,
                   parameter.getType().getElementTypeBitWidth() / 8,
                   parameter.getRole()};
  for (Operation *user : parameter->getUsers())
    rules.offload = std::max(rules.offload,
                             plan.placements[positions.at(user)].getOffload());
  int64_t elements =
      layout.getLocalType(parameter.getType(), mesh).getNumElements();

  Array held;
  // A working copy that lasts for the step is what the device really holds.
  auto hold = [&](StringRef what, int64_t width, bool isOnHost,
                  WorkingCopy copy) {
    bool isCut = rules.isSpread() && copy != WorkingCopy::PerStep;
    int64_t own =
        llvm::divideCeilSigned(elements, isCut ? rules.getNumShares() : 1);
    held.push_back(Object{{"what", what},
                          {"bytes", width * own},
                          {"over", describeAxes(isCut ? replicas : 0)},
                          {"host", isOnHost}});
  };
  constexpr int64_t kFloat = sizeof(float);
  hold("weights", rules.width, rules.hasWeightsOnHost(), rules.getWeightCopy());
  if (rules.hasSums())
    hold("gradients", kFloat, rules.hasSumsOnHost(), rules.getGradCopy());
  if (rules.hasMasterCopy())
    hold("master", kFloat, rules.hasMomentsOnHost(), WorkingCopy::None);
  bool hasAverage = rules.isTrained() && rules.optimizer.ema;
  if (int64_t moments = rules.getNumMoments() - hasAverage)
    hold("moments", kFloat * moments, rules.hasMomentsOnHost(),
         WorkingCopy::None);
  if (hasAverage)
    hold("average", kFloat, rules.hasMomentsOnHost(), WorkingCopy::None);
  return Object{
      {"role", stringifyParameterRole(rules.role)},
      {"tensor", describeTensor("", parameter.getType(), layout, mesh)},
      {"held", std::move(held)}};
}

void GraphWriter::run(Object &detail) {
  std::vector<SegmentDataflow> dataflows;
  dataflows.reserve(problem.segments.size());
  for (CallOp first : problem.segments)
    dataflows.emplace_back(problem, plan, sharding, hardware, first);
  Array calls = describeCalls(dataflows);

  // What is left of these decides, so that a page stays small for any model.
  size_t nodesLeft = 4000, textLeft = 1 << 20;
  auto spend = [](size_t &left, size_t wanted) {
    return wanted <= left && (left -= wanted, true);
  };
  Array segments, texts;
  for (SegmentDataflow &dataflow : dataflows) {
    Object json = dataflow.describe();
    if (spend(nodesLeft, json.getArray("nodes")->size()))
      segments.push_back(std::move(json));
    else
      segments.push_back(nullptr);
    if (spend(textLeft, dataflow.getText().size()))
      texts.push_back(fixUTF8(dataflow.getText()));
    else
      texts.push_back(nullptr);
  }

  Array parameters, states;
  for (ParameterOp parameter : problem.getModel().getOps<ParameterOp>()) {
    llvm::json::Value state = describeState(parameter);
    size_t index = llvm::find(states, state) - states.begin();
    if (index == states.size())
      states.push_back(std::move(state));
    parameters.push_back(
        Object{{"name", fixUTF8(parameter.getName())}, {"state", index}});
  }

  Object sizes;
  for (Axis axis : listAxes(mesh.getActive(kStageAxes | kBatchAxes)))
    sizes[stringifyAxis(axis)] = mesh.getSize(axis);
  detail["graph"] = Object{
      {"axes", std::move(sizes)},    {"calls", std::move(calls)},
      {"edges", describeEdges()},    {"parameters", std::move(parameters)},
      {"states", std::move(states)}, {"segments", std::move(segments)}};
  detail["ir"] = std::move(texts);
}

void oslo::describeGraph(const Problem &problem, const Plan &plan,
                         Object &detail) {
  GraphWriter(problem, plan).run(detail);
}
