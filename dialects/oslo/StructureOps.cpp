//===- StructureOps.cpp - Verifiers of models, segments and calls ---------===//

#include "dialects/oslo/Logged.h"
#include "dialects/oslo/Members.h"
#include "dialects/oslo/Names.h"
#include "dialects/oslo/Segment.h"
#include "dialects/oslo/Tables.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace oslo;

static LogicalResult verifyLayout(Operation *op, LayoutAttr layout, Type type) {
  if (layout &&
      std::ssize(layout.getSplits()) != cast<ShapedType>(type).getRank())
    return op->emitOpError() << "has a layout of " << layout.getSplits().size()
                             << " dimensions for " << type;
  return success();
}

//===----------------------------------------------------------------------===//
// ModelOp
//===----------------------------------------------------------------------===//

int64_t ModelOp::getBatchSize() {
  // The ops inside ask before the model is verified.
  Value batched;
  if (Operation &last = getBody()->back(); last.getNumOperands() > 0)
    batched = last.getOperand(0);
  else if (auto inputs = getOps<InputOp>(); !inputs.empty())
    batched = *inputs.begin();
  auto type = batched ? dyn_cast<RankedTensorType>(batched.getType()) : nullptr;
  return type && type.getRank() > 0 ? type.getDimSize(0) : 0;
}

static LogicalResult verifyNames(Operation &op) {
  for (StringRef key : {kNameAttr, kPartOfAttr}) {
    Attribute found = op.getAttr(key);
    if (found && isa<InputOp, ParameterOp>(op))
      return op.emitOpError() << "has an " << key << ", but is no activation";
    if (auto name = dyn_cast_if_present<StringAttr>(found);
        found && (!name || name.empty()))
      return op.emitOpError() << "has the " << key << " " << found
                              << ", wanted a string such as \"mlp.up\"";
  }
  return success();
}

static LogicalResult verifyMember(Operation &op, Form form) {
  if (failed(verifyNames(op)))
    return failure();
  if (isa<InputOp, ParameterOp>(op))
    return success();
  if (form == Form::Model) {
    if (isa<UpdateOp, OutputOp, MetricOp>(op))
      return success();
    if (auto mode = dyn_cast<ModeOp>(op))
      return isa<RankedTensorType>(mode.getType())
                 ? success()
                 : op.emitOpError()
                       << "has " << mode.getType() << ", wanted a tensor";
    if (!isa<DifferentiableOp, RandomKeysOp>(op) ||
        (getTiedOperand(op.getOpResult(0)) && !isa<ScatterMaxOp>(op)))
      return op.emitOpError("is not for a model, which holds primitives and "
                            "composite ops, with no 'into' for a sum");
    return success();
  }
  auto call = dyn_cast<CallOp>(op);
  if (!call)
    return op.emitOpError("is in a segmented model, outside its segments");
  if (form < Form::Planned)
    return success();
  PlanOp plan = getPlan(op.getParentOfType<ModuleOp>());
  PlacementAttr placement = call.getPlacementAttr();
  if (!plan || !placement)
    return op.emitOpError(
        "is in a planned model, but has no plan or placement");
  if (placement.getStage() < 0 ||
      placement.getStage() >= plan.getMesh().getPp())
    return op.emitOpError() << "is on stage " << placement.getStage() << " of "
                            << plan.getMesh().getPp();
  return success();
}

/// These names go into JSON, and into the headers of files.
static LogicalResult verifyNamesAreText(Operation *op, Attribute names) {
  WalkResult result = names.walk([](StringAttr name) {
    return llvm::json::isUTF8(name) ? WalkResult::advance()
                                    : WalkResult::interrupt();
  });
  if (result.wasInterrupted())
    return op->emitOpError(
        "has a name that is not UTF-8; save the file as that");
  return success();
}

LogicalResult ModelOp::verifyRegions() {
  if (getVersion() != kVersion)
    return emitOpError() << "has version " << getVersion()
                         << ", but this release reads version " << kVersion;
  Operation &last = getBody()->back();
  if (isForwardOnly() && (!isa<YieldOp>(last) || last.getNumOperands() != 0))
    return emitOpError(
        "is forward-only, wanted it to end in an empty oslo.yield");
  if (getBody()->getNumArguments() != 0 ||
      !(isForwardOnly() || isa<LossOp>(last)))
    return emitOpError("must have no arguments, and end in an oslo.loss");

  if (failed(verifyNamesAreText(*this, getSymNameAttr())))
    return failure();

  llvm::StringSet<> names, outputNames;
  for (Operation &op : getBody()->without_terminator()) {
    if (failed(verifyMember(op, getForm(*this))))
      return failure();
    if (isa<InputOp, ParameterOp, OutputOp, MetricOp>(op) &&
        failed(verifyNamesAreText(&op, op.getAttrDictionary())))
      return failure();
    if (isa<InputOp, ParameterOp>(op)) {
      auto name = op.getAttrOfType<StringAttr>("name");
      if (!names.insert(name).second)
        return op.emitOpError() << "repeats the name " << name;
    }
    if (auto output = dyn_cast<OutputOp>(op);
        output && !outputNames.insert(output.getName()).second)
      return op.emitOpError() << "repeats the name " << output.getNameAttr();
    if (auto metric = dyn_cast<MetricOp>(op);
        metric && metric.getName() == "loss" && !isForwardOnly())
      return op.emitOpError("is named as the loss is, wanted another name");
    if (auto input = dyn_cast<InputOp>(op);
        input && input.getType().getDimSize(0) != getBatchSize())
      return op.emitOpError()
             << "has " << input.getType().getDimSize(0)
             << " samples, but the loss has " << getBatchSize();
  }
  if (getOps<InputOp>().empty() || getOps<ParameterOp>().empty())
    return emitOpError("needs at least one input and one parameter");
  return verifyLogged(*this);
}

LogicalResult InputOp::verify() {
  if (getType().getRank() == 0)
    return emitOpError("is a scalar, wanted the samples along dimension 0");
  if (getLimit() && isFloatTensor(getResult()))
    return emitOpError("has a limit, which only integers can have");
  return verifyLayout(*this, getLayoutAttr(), getType());
}

static LogicalResult verifyTable(ParameterOp op) {
  DenseFPElementsAttr values = getTableValues(op);
  if (!values || values.isSplat() || !values.getElementType().isF32() ||
      values.getNumElements() != op.getType().getNumElements())
    return op.emitOpError() << "has " << kValuesAttr << ", wanted "
                            << op.getType().getNumElements()
                            << " dense f32 elements that are not all equal";
  auto updates = [](OpOperand &use) {
    return isa<UpdateOp>(use.getOwner()) && use.getOperandNumber() == 0;
  };
  if (op.isTrained() || llvm::any_of(op->getUses(), updates))
    return op.emitOpError()
           << "has " << kValuesAttr << ", but is trained or updated";
  return success();
}

LogicalResult ParameterOp::verify() {
  if (ArrayRef<int64_t> stored = getStored().value_or(getType().getShape());
      getComplex() && (getInteger() || stored.empty() || stored.back() != 2))
    return emitOpError() << "is complex, and stored as [" << stored
                         << "], wanted floats with a last dimension of 2";
  if ((*this)->hasAttr(kValuesAttr) && failed(verifyTable(*this)))
    return failure();
  if (std::optional<ArrayRef<int64_t>> stored = getStored()) {
    double elements = 1;
    for (int64_t extent : *stored)
      elements *= static_cast<double>(std::max<int64_t>(extent, 0));
    if (elements != static_cast<double>(getType().getNumElements()))
      return emitOpError() << "is stored as [" << *stored << "], but has "
                           << getType().getNumElements() << " elements";
  }
  if (getInteger() && isTrained())
    return emitOpError("is an integer, which only a frozen parameter or a "
                       "buffer can be");
  if ((isBuffer() || getInteger()) && !getType().getElementType().isF32())
    return emitOpError() << "is " << (isBuffer() ? "a buffer" : "an integer")
                         << " of " << getType().getElementType()
                         << ", wanted f32";
  if (failed(verifyLayout(*this, getLayoutAttr(), getType())))
    return failure();
  ArrayRef<int64_t> shape = getType().getShape();
  return verifyMembers(*this, shape, getStored().value_or(shape));
}

ParseResult UpdateOp::parse(OpAsmParser &parser, OperationState &result) {
  std::array<OpAsmParser::UnresolvedOperand, 2> operands;
  SmallVector<Type> types;
  if (parser.parseOperand(operands[0]) || parser.parseKeyword("to") ||
      parser.parseOperand(operands[1]) ||
      parser.parseOptionalAttrDict(result.attributes) ||
      parser.parseColonTypeList(types))
    return failure();
  if (types.size() == 1)
    types.push_back(types.front());
  return parser.resolveOperands(operands, types, parser.getNameLoc(),
                                result.operands);
}

void UpdateOp::print(OpAsmPrinter &printer) {
  printer << ' ' << getBuffer() << " to " << getValue();
  printer.printOptionalAttrDict((*this)->getAttrs());
  printer << " : " << getBuffer().getType();
  if (isPerSample())
    printer << ", " << getValue().getType();
}

LogicalResult UpdateOp::verify() {
  RankedTensorType given = getValue().getType();
  auto model = dyn_cast<ModelOp>((*this)->getParentOp());
  if (isPerSample() &&
      (given.getRank() == 0 ||
       given.clone(given.getShape().drop_front()) != getBuffer().getType() ||
       (model && given.getDimSize(0) != model.getBatchSize())))
    return emitOpError() << "gives " << given << " to a buffer of "
                         << getBuffer().getType()
                         << ", wanted that type, or one for each sample";
  auto isOwnUpdate = [](OpOperand &use) {
    return isa<UpdateOp>(use.getOwner()) && use.getOperandNumber() == 0;
  };
  if (llvm::count_if(getBuffer().getUses(), isOwnUpdate) > 1)
    return emitOpError("is one of several for its buffer, wanted one");
  // In a segment, the buffer is an operand of the call.
  if (isa<BlockArgument>(getBuffer()))
    return success();
  auto parameter = getBuffer().getDefiningOp<ParameterOp>();
  if (!parameter || !parameter.isBuffer())
    return emitOpError("wanted an oslo.parameter that is marked as a buffer");
  return success();
}

LogicalResult LossOp::verify() {
  if (getTerms().empty() ||
      (!getWeights().empty() && getWeights().size() != getTerms().size()))
    return emitOpError() << "has " << getTerms().size()
                         << " tensors of terms and " << getWeights().size()
                         << " of weights, wanted weights for all terms or none";
  for (Value terms : getTerms()) {
    if (getTensorType(terms).getRank() == 0)
      return emitOpError("has a scalar, wanted terms with the samples first");
    int64_t samples = getTensorType(terms).getDimSize(0);
    if (int64_t first = getTensorType(getOperand(0)).getDimSize(0);
        samples != first)
      return emitOpError() << "has terms of " << first << " and of " << samples
                           << " samples, wanted one batch";
  }
  for (auto [terms, weights] : llvm::zip(getTerms(), getWeights()))
    if (getTensorType(weights).getShape() != getTensorType(terms).getShape())
      return emitOpError() << "has weights of " << weights.getType()
                           << " for terms of " << terms.getType();
  return success();
}

//===----------------------------------------------------------------------===//
// SegmentOp and CallOp
//===----------------------------------------------------------------------===//

LogicalResult SegmentOp::verifyRegions() {
  for (Operation &op : *getBody()) {
    auto function = dyn_cast<func::FuncOp>(op);
    if (!function || !function.getBody().hasOneBlock())
      return op.emitOpError(
          "is in a segment, which holds only functions of one block");
    if (getArguments(function).size() != function.getNumArguments() ||
        getResults(function).size() != function.getNumResults())
      return op.emitOpError("has an argument or result with no oslo.port");
    for (Operation &inner : function.front().without_terminator())
      if (!isa<CostedOp, ExpandableOp, UpdateOp, OutputOp, MetricOp>(inner))
        return inner.emitOpError(
            "is in a segment, which holds only tensor ops");
  }
  return success();
}

LogicalResult CallOp::verify() {
  for (OpResult result : getResults())
    if (!result.hasOneUse())
      return emitOpError() << "has " << result.getNumUses()
                           << " uses of result " << result.getResultNumber()
                           << ", wanted 1";
  return success();
}

static LogicalResult verifyPort(CallOp call, const Port &port, PlanOp plan) {
  if (llvm::is_contained({PortKind::Saved, PortKind::Deferred, PortKind::Loss,
                          PortKind::Count, PortKind::Output},
                         port.kind))
    return success();
  auto describe = [&] {
    return call.emitOpError() << "meets port " << stringifyPortKind(port.kind)
                              << " " << port.index << " of its segment";
  };
  Value outer = getOuterValue(call, port);
  if (!outer)
    return describe() << ", but has no such value";

  RankedTensorType wanted = getTensorType(outer);
  if (failed(verifyLayout(call, port.layout, wanted)))
    return failure();
  if (port.layout && plan)
    wanted = port.layout.getLocalType(wanted, plan.getMesh());
  if (port.kind == PortKind::ParameterGrad)
    wanted = wanted.clone(Float32Type::get(call.getContext()));
  if (port.value.getType() != wanted)
    return describe() << ", which is " << port.value.getType() << ", wanted "
                      << wanted;
  return success();
}

/// What in `graph` shows that its model is not in `form`, if anything does.
static StringRef findContradiction(CallOp call, func::FuncOp graph, Form form) {
  if (form == Form::Split)
    return "is not split";
  auto isComposite = [](Operation &op) {
    return isa<ExpandableOp>(op) && !isa<ShardableOp>(op);
  };
  auto isLoss = [](const Port &port) { return port.kind == PortKind::Loss; };
  bool lacksLoss = llvm::any_of(call->getUsers(), llvm::IsaPred<LossOp>) &&
                   llvm::none_of(getResults(graph), isLoss);
  if (form > Form::Segmented &&
      (lacksLoss || llvm::any_of(graph.front(), isComposite)))
    return "has not been differentiated";
  for (const Port &port : getPorts(graph)) {
    if (form == Form::Segmented && port.kind != PortKind::Operand &&
        port.kind != PortKind::Result)
      return "has been differentiated";
    if (port.kind == PortKind::Operand &&
        bool(port.layout) != (form == Form::Partitioned))
      return port.layout ? "is partitioned" : "is not partitioned";
  }
  return "";
}

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &tables) {
  auto module = (*this)->getParentOfType<ModuleOp>();
  auto segment = tables.lookupSymbolIn<SegmentOp>(module, getCalleeAttr());
  if (!segment)
    return emitOpError() << "calls " << getCalleeAttr()
                         << ", which is no segment";
  Form form = getForm(getParentOp());
  func::FuncOp graph = getFunction(segment, Phase::Graph);
  if (form != Form::Split && !graph)
    return emitOpError() << "calls " << getCalleeAttr()
                         << ", which has no @graph";
  if (StringRef fact = graph ? findContradiction(*this, graph, form) : "";
      !fact.empty())
    return emitOpError() << "calls " << getCalleeAttr() << ", which " << fact
                         << ", against the model's oslo.form; leave that "
                            "attribute to the passes";
  PlanOp plan = getPlan(module);
  for (func::FuncOp function : segment.getOps<func::FuncOp>())
    for (const Port &port : getPorts(function))
      if (failed(verifyPort(*this, port, plan)))
        return failure();
  return success();
}
