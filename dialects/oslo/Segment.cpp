//===- Segment.cpp - Finding the parts of a segmented model ---------------===//

#include "dialects/oslo/Segment.h"

using namespace mlir;
using namespace oslo;

constexpr StringLiteral kFormAttr = "oslo.form";
constexpr StringLiteral kPortAttr = "oslo.port";
constexpr StringLiteral kLayoutAttr = "oslo.layout";

//===----------------------------------------------------------------------===//
// Forms
//===----------------------------------------------------------------------===//

namespace {
struct FormInfo {
  StringLiteral name;
  StringLiteral madeBy;
};
} // namespace

constexpr std::array<FormInfo, 6> kForms{{{"model", ""},
                                          {"segmented", "--oslo-segment"},
                                          {"step", "--oslo-autodiff"},
                                          {"planned", "--oslo-plan"},
                                          {"partitioned", "--oslo-partition"},
                                          {"split", "--oslo-split"}}};

Form oslo::getForm(ModelOp model) {
  if (auto name = model->getAttrOfType<StringAttr>(kFormAttr))
    for (auto [index, form] : llvm::enumerate(kForms))
      if (name == form.name)
        return Form(index);
  return Form::Model;
}

void oslo::setForm(ModelOp model, Form form) {
  model->setAttr(kFormAttr, StringAttr::get(model.getContext(),
                                            kForms[size_t(form)].name));
}

FailureOr<ModelOp> oslo::getModel(ModuleOp module, Form wanted) {
  auto models = module.getOps<ModelOp>();
  if (!llvm::hasSingleElement(models))
    return emitError(module.getLoc())
           << "found " << llvm::range_size(models)
           << " oslo.model ops, wanted 1"
           << (models.empty()
                   ? "; this pass runs between --oslo-import-stablehlo"
                     " and --oslo-schedule"
                   : "");
  ModelOp model = *models.begin();
  Form found = getForm(model);
  if (found == wanted)
    return model;
  InFlightDiagnostic error = emitError(model.getLoc());
  error << "the model is in form '" << kForms[size_t(found)].name
        << "', wanted '" << kForms[size_t(wanted)].name << "'";
  if (found < wanted)
    error << "; run " << kForms[size_t(found) + 1].madeBy << " first";
  else
    error << "; run this pass before " << kForms[size_t(wanted) + 1].madeBy;
  return error;
}

PlanOp oslo::getPlan(ModuleOp module) {
  auto plans = module.getOps<PlanOp>();
  return plans.empty() ? nullptr : *plans.begin();
}

//===----------------------------------------------------------------------===//
// Functions
//===----------------------------------------------------------------------===//

StringRef oslo::getPhaseName(Phase phase) {
  constexpr std::array kNames{"graph", "count", "forward", "input_grads",
                              "weight_grads"};
  return kNames[size_t(phase)];
}

func::FuncOp oslo::getFunction(SegmentOp segment, Phase phase) {
  return segment.lookupSymbol<func::FuncOp>(getPhaseName(phase));
}

SegmentOp oslo::getSegment(CallOp call) {
  return call->getParentOfType<ModuleOp>().lookupSymbol<SegmentOp>(
      call.getCalleeAttr().getAttr());
}

SmallVector<CallOp> oslo::getDistinctCalls(ModelOp model) {
  SmallVector<CallOp> calls;
  DenseSet<Attribute> seen;
  for (CallOp call : model.getOps<CallOp>())
    if (seen.insert(call.getCalleeAttr()).second)
      calls.push_back(call);
  return calls;
}

bool oslo::appliesWeight(Operation *op, function_ref<bool(Value)> isParameter) {
  auto shardable = dyn_cast<ShardableOp>(op);
  if (!shardable)
    return false;
  ShardingRule rule = shardable.getShardingRule();
  auto isSummed = [&](int factor) {
    // What a product needs whole are the taps of a convolution.
    return factor == ShardingRule::kWhole
               ? isProduct(op)
               : !llvm::is_contained(rule.results.front(), factor);
  };
  for (auto [operand, factors] : llvm::zip(op->getOperands(), rule.operands))
    if (isParameter(operand) && llvm::any_of(factors, isSummed))
      return true;
  return false;
}

static SmallVector<Port> readPorts(ArrayAttr attrs, ValueRange values) {
  SmallVector<Port> ports;
  for (auto [index, value] : llvm::enumerate(values)) {
    auto dictionary = attrs ? cast<DictionaryAttr>(attrs[index]) : nullptr;
    if (auto port = attrs ? dictionary.getAs<PortAttr>(kPortAttr) : nullptr)
      ports.push_back({port.getKind(), port.getIndex(),
                       dictionary.getAs<LayoutAttr>(kLayoutAttr), value,
                       port.getPolicy()});
  }
  return ports;
}

static DictionaryAttr writePort(MLIRContext *context, const Port &port) {
  NamedAttrList attrs;
  attrs.append(kPortAttr,
               PortAttr::get(context, port.kind, port.index, port.policy));
  if (port.layout)
    attrs.append(kLayoutAttr, port.layout);
  return attrs.getDictionary(context);
}

SmallVector<Port> oslo::getArguments(func::FuncOp function) {
  return readPorts(function.getArgAttrsAttr(), function.getArguments());
}

SmallVector<Port> oslo::getResults(func::FuncOp function) {
  return readPorts(function.getResAttrsAttr(),
                   function.front().back().getOperands());
}

SmallVector<Port> oslo::getPorts(func::FuncOp function) {
  SmallVector<Port> ports = getArguments(function);
  ports.append(getResults(function));
  return ports;
}

Value oslo::getOuterValue(CallOp call, const Port &port) {
  ValueRange values;
  if (port.kind == PortKind::Result || port.kind == PortKind::ResultGrad)
    values = call.getResults();
  else if (port.kind == PortKind::Operand ||
           port.kind == PortKind::OperandGrad ||
           port.kind == PortKind::ParameterGrad)
    values = call.getInputs();
  return port.index < values.size() ? values[port.index] : nullptr;
}

func::FuncOp oslo::createFunction(Location loc, StringRef name) {
  auto function = func::FuncOp::create(
      loc, name, FunctionType::get(loc.getContext(), {}, {}));
  function.addEntryBlock();
  return function;
}

Port oslo::addArgument(func::FuncOp function, Port port, Type type) {
  unsigned index = function.getNumArguments();
  // Only a function without a body can refuse.
  (void)function.insertArgument(
      index, type, writePort(function.getContext(), port), function.getLoc());
  port.value = function.getArgument(index);
  return port;
}

void oslo::setResults(func::FuncOp function, ArrayRef<Port> results) {
  Block &body = function.front();
  if (body.mightHaveTerminator())
    body.back().erase();
  SmallVector<Value> values;
  SmallVector<DictionaryAttr> attrs;
  for (const Port &port : results) {
    values.push_back(port.value);
    attrs.push_back(writePort(function.getContext(), port));
  }
  auto b = OpBuilder::atBlockEnd(&body);
  func::ReturnOp::create(b, function.getLoc(), values);
  function.setFunctionType(b.getFunctionType(body.getArgumentTypes(),
                                             ValueRange(values).getTypes()));
  function.setAllResultAttrs(attrs);
}
