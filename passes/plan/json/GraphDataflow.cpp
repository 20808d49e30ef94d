//===- GraphDataflow.cpp - A segment as one rank runs it ------------------===//

#include "passes/plan/json/GraphDataflow.h"

#include "passes/codegen/fuse/Epilogues.h"
#include "passes/partition/Partitioner.h"
#include "passes/plan/cost/Profile.h"
#include "passes/plan/json/GraphFolding.h"
#include "passes/plan/json/Mesh.h"

using namespace mlir;
using namespace oslo;
using llvm::json::Array;
using llvm::json::fixUTF8;
using llvm::json::Object;

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

static Object describeLocalTensor(StringRef name, RankedTensorType local) {
  std::string type;
  llvm::raw_string_ostream(type) << local.getElementType();
  Object json{{"type", type},
              {"local", Array(local.getShape())},
              {"bytes", getByteSize(local)}};
  if (!name.empty())
    json["name"] = fixUTF8(name);
  return json;
}

Object oslo::describeTensor(StringRef name, Type global, LayoutAttr layout,
                            MeshAttr mesh) {
  Object json = describeLocalTensor(name, layout.getLocalType(global, mesh));
  json["shape"] = Array(cast<RankedTensorType>(global).getShape());
  Array splits;
  for (AxisSet axes : layout.getSplits())
    splits.push_back(describeAxes(mesh.getActive(axes)));
  json["split"] = std::move(splits);
  if (AxisSet axes = mesh.getActive(layout.getPartialSum()))
    json["sum"] = describeAxes(axes);
  if (AxisSet axes = mesh.getActive(layout.getPartialMax()))
    json["max"] = describeAxes(axes);
  return json;
}

namespace {
/// What a local value is a part of. It is kept in the value's location, which
/// outlasts the rewrites that follow partitioning and changes none of them.
struct ShardNote {
  Type global;
  LayoutAttr layout;

  static Attribute getKey(Value local) {
    auto result = dyn_cast<OpResult>(local);
    return Builder(local.getContext())
        .getIndexAttr(result ? result.getResultNumber() : 0);
  }

  static void write(Value global, Value local, LayoutAttr layout) {
    if (read(local))
      return;
    auto note = ArrayAttr::get(
        local.getContext(),
        {getKey(local), TypeAttr::get(global.getType()), layout});
    local.setLoc(FusedLoc::get(local.getContext(), local.getLoc(), note));
  }

  static std::optional<ShardNote> read(Value local) {
    Location loc = local.getLoc();
    while (auto noted = dyn_cast<FusedLocWith<ArrayAttr>>(loc)) {
      ArrayRef<Attribute> note = noted.getMetadata().getValue();
      if (note.size() == 3 && note[0] == getKey(local))
        return ShardNote{cast<TypeAttr>(note[1]).getValue(),
                         cast<LayoutAttr>(note[2])};
      loc = noted.getLocations().front();
    }
    return std::nullopt;
  }
};
} // namespace

StringRef SegmentDataflow::getName(Value value) const {
  if (auto argument = dyn_cast<BlockArgument>(value);
      argument && argument.getArgNumber() < CallOp(first).getNumOperands())
    if (auto input = CallOp(first)
                         .getOperand(argument.getArgNumber())
                         .getDefiningOp<InputOp>())
      return input.getName();
  return remat.getActivations().lookup(value).name;
}

size_t SegmentDataflow::addTensor(Value value) {
  return tensors.try_emplace(value, tensors.size()).first->second;
}

bool SegmentDataflow::isEverHeld(Value value) const {
  return llvm::any_of(fates, [&](const Fates &ofCall) {
    return ofCall.lookup_or(value, Fate::Unneeded) <= Fate::Swapped;
  });
}

//===----------------------------------------------------------------------===//
// Nodes
//===----------------------------------------------------------------------===//

void SegmentDataflow::addPort(const Port &port, bool isResult,
                              bool isBackward) {
  Array own;
  if (Operation *op = port.value.getDefiningOp(); !op || shown.contains(op))
    own.push_back(addTensor(port.value));
  Operation *place =
      isResult ? graph->front().getTerminator() : graph->getOperation();
  Object json{{"port", Object{{"kind", stringifyPortKind(port.kind)},
                              {"index", port.index}}},
              {"backward", isBackward},
              {"lines", Array{lines.at(place).first}},
              {"reads", Array()},
              {"gives", Array()}};
  json[isResult ? "reads" : "gives"] = std::move(own);
  nodes.push_back(std::move(json));
}

Object SegmentDataflow::describeExchange(CollectiveOp op) const {
  auto [kind, axes, bytes] = describeCollective(op);
  Object json{{"kind", stringifyCollective(kind)},
              {"axes", describeAxes(plan.layout.mesh.getActive(axes))},
              {"bytes", bytes},
              {"seconds",
               hardware.network.getCollectiveTime(kind, axes, double(bytes))}};
  if (kind == Collective::AllGather || kind == Collective::ReduceScatter)
    json["dim"] = int64_t(op.getDim());
  if (kind == Collective::AllReduce || kind == Collective::ReduceScatter)
    json["reduction"] = stringifyReduction(op.getReduction());
  return json;
}

void SegmentDataflow::addGroup(ArrayRef<Operation *> ops, bool isBackward) {
  OpSet inside(llvm::from_range, ops);
  auto isOutside = [&](Operation *op) { return !inside.contains(op); };
  llvm::SetVector<size_t> reads, gives;
  Array names, places;
  double flops = 0;
  for (Operation *op : ops) {
    // Here a fusion is a product with its epilogue.
    auto fusion = dyn_cast<FusionOp>(op);
    Operation *head = fusion ? &fusion.getBody()->front() : op;
    names.push_back(head->getName().stripDialect());
    places.push_back(lines.at(op).first);
    if (auto costed = dyn_cast<CostedOp>(op))
      flops += costed.getCost().productFlops;
    for (Value operand : op->getOperands())
      if (Operation *source = operand.getDefiningOp();
          isOutside(source) && (!source || shown.contains(source)))
        reads.insert(addTensor(operand));
    for (Value result : op->getResults())
      if (llvm::any_of(result.getUsers(), isOutside) || isEverHeld(result) ||
          isLibraryOp(op))
        gives.insert(addTensor(result));
  }
  Object json{{"ops", std::move(names)},
              {"backward", isBackward},
              {"lines", std::move(places)},
              {"reads", Array(reads)},
              {"gives", Array(gives)}};
  if (flops > 0)
    json["flops"] = flops;
  if (auto collective = dyn_cast<CollectiveOp>(ops.front()))
    json["collective"] = describeExchange(collective);
  nodes.push_back(std::move(json));
}

//===----------------------------------------------------------------------===//
// Segments
//===----------------------------------------------------------------------===//

static OwningOpRef<func::FuncOp>
partitionWithNotes(CallOp call, const Sharding &sharding, Target target) {
  OwningOpRef<func::FuncOp> graph =
      llvm::cantFail(partitionGraph(call, sharding, ShardNote::write));
  addEpilogues(*graph, target);
  return graph;
}

SegmentDataflow::SegmentDataflow(const Problem &problem, const Plan &plan,
                                 const Sharding &sharding,
                                 const Hardware &hardware, CallOp first)
    : problem(problem), plan(plan), hardware(hardware), first(first),
      graph(
          partitionWithNotes(first, sharding, problem.request.cluster.target)),
      remat(*graph, first, hardware.exchangeRates) {
  AsmState state(*graph,
                 OpPrintingFlags()
                     .elideLargeElementsAttrs()
                     .enableDebugInfo(false)
                     .useLocalScope()
                     .assumeVerified(),
                 &lines);
  llvm::raw_string_ostream stream(text);
  graph->getOperation()->print(stream, state);
}

size_t SegmentDataflow::addCall(size_t call) {
  Placement placement = plan.placements[call].getValue();
  auto [chosen, isNew] = recomputed.try_emplace(
      {placement.remat, placement.price, placement.choice});
  if (isNew)
    chosen->second = remat.chooseRecomputed(placement);
  Fates own = findFates(problem, plan, call, remat, chosen->second);
  size_t index = llvm::find(fates, own) - fates.begin();
  if (index == fates.size())
    fates.push_back(std::move(own));
  return index;
}

Object SegmentDataflow::describe() {
  std::vector<OpGroup> groups = foldGraph(*graph, first);
  OpSet backward;
  for (const OpGroup &group : groups) {
    shown.insert_range(group.ops);
    if (group.isBackward)
      backward.insert_range(group.ops);
  }
  for (const Port &port : getArguments(*graph))
    addPort(port, /*isResult=*/false, port.kind == PortKind::ResultGrad);
  for (const OpGroup &group : groups)
    addGroup(group.ops, group.isBackward);
  for (const Port &port : getResults(*graph))
    addPort(port, /*isResult=*/true,
            port.kind == PortKind::OperandGrad ||
                port.kind == PortKind::ParameterGrad ||
                backward.contains(port.value.getDefiningOp()));

  MeshAttr mesh = plan.layout.mesh;
  Array described;
  for (Value value : tensors.keys()) {
    std::optional<ShardNote> note = ShardNote::read(value);
    described.push_back(
        note && note->layout.getLocalType(note->global, mesh) == value.getType()
            ? describeTensor(getName(value), note->global, note->layout, mesh)
            : describeLocalTensor(getName(value), getTensorType(value)));
  }
  Array byCall;
  for (const Fates &ofCall : fates) {
    Object lists;
    for (auto [value, index] : tensors)
      if (Fate fate = ofCall.lookup_or(value, Fate::Unneeded);
          fate != Fate::Unneeded)
        lists.try_emplace(kFateKeys[size_t(fate)], Array())
            .first->second.getAsArray()
            ->push_back(index);
    byCall.push_back(std::move(lists));
  }
  return Object{{"nodes", std::move(nodes)},
                {"tensors", std::move(described)},
                {"fates", std::move(byCall)}};
}
