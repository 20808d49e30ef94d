//===- Interpreter.cpp - Runs an exported graph on IR values --------------===//

#include "tools/import/torch/Interpreter.h"

#include "tools/import/torch/Complex.h"
#include "tools/import/torch/Ops.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::torch;

constexpr StringLiteral kUnsupported = "is not supported";

static const Table &getTable() {
  static const Table table = [] {
    Table table;
    addActivationOps(table);
    addCreationOps(table);
    addElementwiseOps(table);
    addFourierOps(table);
    addIndexingOps(table);
    addLossOps(table);
    addNormOps(table);
    addPatchOps(table);
    addProductOps(table);
    addRandomOps(table);
    addRecurrentOps(table);
    addReductionOps(table);
    addShapeOps(table);
    addSpatialOps(table);
    addViewOps(table);
    return table;
  }();
  return table;
}

//===----------------------------------------------------------------------===//
// Nodes
//===----------------------------------------------------------------------===//

void Interpreter::run() {
  for (const Node &node : frame.graph->nodes) {
    b.enter(node.modulePath, node.space + "." + node.op);
    runNode(node);
    if (b.hasComplaint())
      giveUp(node, b.takeComplaint());
  }
}

void Interpreter::runNode(const Node &node) {
  if (node.space == "higher_order" &&
      (node.op == "wrap_with_set_grad_enabled" ||
       node.op == "wrap_with_autocast"))
    return runSubgraph(node);
  if (node.space == "higher_order" && node.op == "cond")
    return runBranches(node);
  const Table::Row *row = getTable().find(getTableName(node), node.overload);
  bool givesNumber =
      node.outputs.size() == 1 && node.outputs[0].kind == Argument::Symbol;
  if (llvm::any_of(getOperands(node), std::mem_fn(&Datum::isUnknown)))
    return giveUp(node, row || givesNumber ? StringLiteral("") : kUnsupported);
  if (!row && givesNumber)
    return runOnNumbers(node);
  Call call(*this, node);
  if (isFourier(call) && !call.getChosenRows())
    return bind(node, {translateFourier(call), {}}, Aliasing::None);
  if (hasComplex(node) && !call.getChosenRows())
    return bind(node, {translateComplex(call, row), {}},
                getComplexAliasing(call, row));
  if (!row || hasComplex(node))
    return giveUp(node, kUnsupported);
  bind(node, translateWithSelections(call, *this, node, *row), row->aliasing);
}

void Interpreter::giveUp(const Node &node, StringRef problem, size_t first) {
  SmallVector<Value> operands;
  for (Datum *operand : getOperands(node))
    operands.push_back(operand->tensor->read(b));
  for (const Argument &output : llvm::drop_begin(node.outputs, first)) {
    const TensorInfo *info = getInfo(output);
    std::optional<Extents> shape;
    if (info && llvm::none_of(info->sizes, std::mem_fn(&Size::dependsOnData)))
      shape = symbols.evaluate(*info);
    RankedTensorType type =
        b.typeOf(shape.value_or(Extents()),
                 info ? getElementType(b, info->type) : b.getF32Type());
    bool isValid = b.takeComplaint().empty();
    Datum datum;
    datum.tensor = Tensor(b.standIn(type, operands, problem));
    datum.isUnknown = !shape || !isValid;
    frame.data[output.text] = datum;
  }
  const Argument *written = getWritten(node);
  if (written && written->kind == Argument::List && !written->items.empty())
    written = &written->items.front();
  if (Datum *target = written ? lookup(*written) : nullptr;
      target && target->tensor && first == 0) {
    Value &storage = target->tensor->getStorage();
    storage = b.standIn(getTensorType(storage), operands, problem);
  }
}

SmallVector<Datum> Interpreter::runGraph(const Argument &graph,
                                         ArrayRef<Datum> operands) {
  if (!b.require(graph.graph && graph.graph->inputs.size() == operands.size(),
                 "has no graph that fits its arguments") ||
      b.hasComplaint())
    return {};
  Location loc = b.getLoc();
  Frame outer = std::exchange(frame, {graph.graph.get(), {}});
  for (auto [input, operand] : llvm::zip(graph.graph->inputs, operands))
    frame.data[input.text] = operand;
  run();
  SmallVector<Datum> results;
  for (const Argument &output : graph.graph->outputs)
    results.push_back(getDatum(output));
  frame = std::move(outer);
  b.setLoc(loc);
  return results;
}

/// The graph's operands follow it. Autocast changes nothing where all is f32.
void Interpreter::runSubgraph(const Node &node) {
  ArrayRef arguments = ArrayRef(node.inputs).drop_until([](const auto &input) {
    return input.second.graph != nullptr;
  });
  if (!b.require(!arguments.empty(), "has no graph"))
    return;
  SmallVector<Datum> operands;
  for (const auto &[name, argument] : arguments.drop_front())
    operands.push_back(getDatum(argument));
  llvm::SaveAndRestore gradients(hasGradients);
  if (node.op == "wrap_with_set_grad_enabled")
    hasGradients = node.inputs[0].second.number.value != 0;
  for (auto [output, result] :
       llvm::zip(node.outputs, runGraph(arguments[0].second, operands)))
    frame.data[output.text] = result;
}

/// Computes both branches. What the other one sends back, which may be NaN,
/// stops at its operands.
void Interpreter::runBranches(const Node &node) {
  if (!b.require(node.inputs.size() == 4, "has no two branches"))
    return;
  Value condition = b.reshape(Call(*this, node).self(), {});
  auto runBranch = [&](bool isFirst) {
    SmallVector<Datum> operands;
    for (const Argument &argument : node.inputs[3].second.items) {
      std::optional<Tensor> &tensor =
          operands.emplace_back(getDatum(argument)).tensor;
      if (!tensor)
        continue;
      Value live = tensor->read(b), dead = b.stopGradient(live);
      tensor = Tensor(
          b.where(condition, isFirst ? live : dead, isFirst ? dead : live));
    }
    return runGraph(node.inputs[isFirst ? 1 : 2].second, operands);
  };
  SmallVector<Datum> first = runBranch(true), second = runBranch(false);
  Results results;
  for (auto [ifTrue, ifFalse] : llvm::zip(first, second))
    if (b.require(ifTrue.tensor && ifFalse.tensor && !ifTrue.chosen &&
                      !ifFalse.chosen,
                  "is supported only for results of fixed shapes"))
      results.push_back(
          b.where(condition, ifTrue.tensor->read(b), ifFalse.tensor->read(b)));
  bind(node, {results, {}}, Aliasing::None);
}

void Interpreter::runOnNumbers(const Node &node) {
  Call call(*this, node);
  Datum result;
  if (node.op == "sym_size" || node.op == "sym_numel") {
    call.seeComplex = [&](Value complex) { return b.pick(complex, -1, 0); };
    Value self = call.self(), chosen = call.getChosenRows();
    Extents dims = node.op == "sym_size" ? Extents{call.dim(self)}
                                         : dimsBetween(0, rankOf(self));
    double count = 1;
    for (int64_t dim : dims)
      if (!chosen || dim != rankOf(chosen) - 1)
        count *= double(b.extent(self, dim));
    if (chosen && llvm::is_contained(dims, rankOf(chosen) - 1))
      result.tensor = Tensor(b.scaled(countChosen(b, chosen), count));
    else
      result.number = Number{count};
  } else if (getOperands(node).empty()) {
    SmallVector<Number> arguments;
    for (const auto &[name, input] : node.inputs)
      for (const Argument &argument :
           input.kind == Argument::List ? ArrayRef(input.items) : input)
        if (std::optional<Number> number = getNumber(argument))
          arguments.push_back(*number);
    result.number =
        applyFunction(node.op == "sym_sum" ? "add" : node.op, arguments);
  }
  if (!result.number && !result.tensor)
    return giveUp(node, kUnsupported);
  frame.data[node.outputs[0].text] = result;
}

/// Gives a result its recorded type, and checks its shape.
Value Interpreter::conform(Value result, const Argument &output) {
  const TensorInfo *info = getInfo(output);
  if (!info)
    return result;
  b.require(info->type != runtime::StoredType::Other,
            "gives 8-bit floats or the like");
  result = b.cast(result, getElementType(b, info->type));
  std::optional<Extents> shape = symbols.evaluate(*info);
  if (!shape || shapeOf(result) == ArrayRef(*shape))
    return result;
  // A squeeze keeps a size that was symbolic, even if it is 1 now.
  auto withoutOnes = [](Extents extents) {
    llvm::erase(extents, 1);
    return extents;
  };
  b.require(withoutOnes(*shape) == withoutOnes(Extents(shapeOf(result))),
            "gives the shape {0}, but the export has {1}",
            formatExtents(shapeOf(result)), formatExtents(*shape));
  return b.reshape(result, *shape);
}

bool Interpreter::sharesMemory(const Node &node, Aliasing aliasing) const {
  if (aliasing == Aliasing::None || node.inputs.empty() || node.outputs.empty())
    return false;
  const TensorInfo *from = getInfo(node.inputs[0].second);
  const TensorInfo *to = getInfo(node.outputs[0]);
  return from && to && from->type == to->type &&
         (aliasing == Aliasing::View ||
          from->isContiguous() == to->isContiguous());
}

void Interpreter::bind(const Node &node, Translation translation,
                       Aliasing aliasing) {
  auto &[results, chosen] = translation;
  results.truncate(std::min(results.size(), node.outputs.size()));
  for (auto [result, output] : llvm::zip(results, node.outputs))
    if (!b.hasComplaint())
      result = conform(result, output);
  if (b.hasComplaint())
    return;

  Datum *self = node.inputs.empty() ? nullptr : lookup(node.inputs[0].second);
  bool isView = self && self->tensor && sharesMemory(node, aliasing);
  const Argument *written = getWritten(node);
  Datum *target = written ? lookup(*written) : nullptr;
  for (auto [result, output] : llvm::zip(results, node.outputs)) {
    Datum datum;
    datum.chosen = chosen;
    if (isView) {
      datum.tensor = self->tensor->withView(
          hasGradients ? result : b.stopGradient(result));
    } else if (target) {
      write(*written, result);
      datum = *lookup(*written);
    } else {
      datum.tensor = Tensor(hasGradients ? result : b.stopGradient(result));
    }
    frame.data[output.text] = datum;
  }
  if (results.size() < node.outputs.size())
    giveUp(node,
           llvm::formatv("is supported only for its first {0} results",
                         results.size())
               .str(),
           results.size());
}
