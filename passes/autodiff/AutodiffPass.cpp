//===- AutodiffPass.cpp - Reverse-mode gradients of each segment ----------===//

#include "dialects/oslo/Logged.h"
#include "dialects/oslo/Samples.h"
#include "passes/Passes.h"
#include "passes/autodiff/Active.h"
#include "passes/autodiff/Expand.h"
#include "passes/autodiff/Loss.h"
#include "passes/autodiff/LossScale.h"
#include "passes/autodiff/Reports.h"
#include "passes/forward/Followers.h"

#include "mlir/IR/TypeUtilities.h"

namespace oslo {
#define GEN_PASS_DEF_AUTODIFFPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

namespace {
class Differentiator {
public:
  Differentiator(CallOp call, bool scalesLoss)
      : call(call), scalesLoss(scalesLoss),
        graph(getFunction(getSegment(call), Phase::Graph)),
        b(&graph.front().back()) {}

  /// `outerActive` holds the values of the model that have a gradient.
  LogicalResult run(const DenseSet<Value> &outerActive);

private:
  SmallVector<Port> replaceUpdates();
  SmallVector<Port> seedResults();
  SmallVector<Port> seedLoss();
  LogicalResult propagate(Operation *op);
  void accumulate(Value value, Value grad);

  Value getSource(Value argument) {
    return call.getOperand(cast<BlockArgument>(argument).getArgNumber());
  }
  bool isParameter(Value value) {
    return isa<BlockArgument>(value) &&
           getSource(value).getDefiningOp<ParameterOp>();
  }

  CallOp call;
  bool scalesLoss;
  func::FuncOp graph;
  TensorBuilder b;
  /// The float values that have a gradient.
  DenseSet<Value> active;
  DenseMap<Value, Value> grads;
};
} // namespace

void Differentiator::accumulate(Value value, Value grad) {
  Type element =
      isParameter(value) ? b.getF32Type() : getElementTypeOrSelf(value);
  // A product sums in f32, so a weight's gradient need never be rounded.
  if (isParameter(value) && grad.use_empty() &&
      isProduct(grad.getDefiningOp()) &&
      !llvm::is_contained(llvm::make_second_range(grads), grad))
    grad.setType(getTensorType(grad).clone(element));
  grad = b.convert(grad, element);
  Value &total = grads[value];
  total = total ? b.add(total, grad) : grad;
}

SmallVector<Port> Differentiator::seedResults() {
  SmallVector<Port> results = getResults(graph);
  for (const Port &result : results)
    if (active.contains(result.value))
      accumulate(result.value,
                 addArgument(graph, {PortKind::ResultGrad, result.index},
                             result.value.getType())
                     .value);
  return results;
}

SmallVector<Port> Differentiator::seedLoss() {
  Loss loss = buildLoss(call, active);
  for (auto [terms, shares] : loss.seeds) {
    // The reported loss stays as it is, and the update divides the scale out.
    if (scalesLoss)
      shares = b.map(shares, [](ScalarBuilder &s) {
        return s[0] * s.setting(Setting::LossScale);
      });
    accumulate(terms, shares);
  }
  return loss.results;
}

LogicalResult Differentiator::propagate(Operation *op) {
  for (Value result : op->getResults().drop_front())
    if (grads.contains(result))
      return emitError(op->getLoc())
             << "the loss depends on a later result of " << op->getName()
             << ", but only its first has a gradient";
  Value grad = grads.lookup(op->getResult(0));
  if (!grad || !active.contains(op->getResult(0)))
    return success();
  auto differentiable = dyn_cast<DifferentiableOp>(op);
  if (!differentiable)
    return emitError(op->getLoc()) << op->getName() << " has no gradient";

  SmallVector<bool> wanted =
      llvm::map_to_vector(op->getOperands(), [&](Value operand) {
        return active.contains(operand);
      });
  b.setLoc(op->getLoc());
  for (auto [operand, operandGrad, isWanted] :
       llvm::zip_equal(op->getOperands(),
                       differentiable.buildGradients(b, grad, wanted), wanted))
    if (isWanted && operandGrad)
      accumulate(operand, operandGrad);
  return success();
}

/// A buffer's change travels as a gradient does, so it is summed just once for
/// each micro-batch, whatever runs twice. It counts once for each real sample.
SmallVector<Port> Differentiator::replaceUpdates() {
  SmallVector<Port> changes;
  for (UpdateOp update : llvm::to_vector(graph.getOps<UpdateOp>())) {
    auto buffer = cast<BlockArgument>(update.getBuffer());
    RankedTensorType type = getTensorType(buffer);
    SmallVector<int64_t> shape{call->getParentOfType<ModelOp>().getBatchSize()};
    llvm::append_range(shape, type.getShape());
    std::string text = Indices::ofRank(std::ssize(shape));
    StringRef all = text, own = all.drop_front();
    TensorBuilder at(update.getLoc(), &graph.front().back());
    Value repeated =
        at.map(Indices::join({update.isPerSample() ? all : own, own}, all),
               {update.getValue(), buffer}, type.clone(shape),
               [](ScalarBuilder &s) { return s[0] - s[1]; });
    Value total = at.reduce(Reduction::Sum, Indices::join(all, own),
                            keepRealSamples(at, repeated));
    changes.push_back(
        {PortKind::ParameterGrad, buffer.getArgNumber(), {}, total});
    update.erase();
  }
  return changes;
}

LogicalResult Differentiator::run(const DenseSet<Value> &outerActive) {
  for (BlockArgument argument : graph.getArguments())
    if (outerActive.contains(getSource(argument)))
      active.insert(argument);
  markActive(graph.front(), active);
  SmallVector<Port> changes = replaceUpdates();
  SmallVector<Port> operands = getArguments(graph);
  auto forward = llvm::to_vector(
      llvm::make_pointer_range(graph.front().without_terminator()));
  SmallVector<Port> results =
      isa<LossOp>(call->getNextNode()) ? seedLoss() : seedResults();
  for (Operation *op : llvm::reverse(forward))
    if (failed(propagate(op)))
      return failure();

  for (const Port &operand : operands) {
    Value grad = grads.lookup(operand.value);
    if (!active.contains(operand.value))
      continue;
    if (isParameter(operand.value)) {
      if (grad)
        results.push_back({PortKind::ParameterGrad, operand.index, {}, grad});
    } else {
      results.push_back(
          {PortKind::OperandGrad,
           operand.index,
           {},
           grad ? grad : b.splat(getTensorType(operand.value), 0)});
    }
  }
  results.append(changes);
  setResults(graph, results);
  expandComposites(graph);
  return success();
}

/// A gradient has the type of its value, and underflows early in f16.
static bool computesInF16(ModuleOp module) {
  WalkResult result = module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op != module && isa<ModuleOp>(op))
      return WalkResult::skip();
    bool isF16 = llvm::any_of(op->getResultTypes(), [](Type type) {
      return getElementTypeOrSelf(type).isF16();
    });
    return isF16 ? WalkResult::interrupt() : WalkResult::advance();
  });
  return result.wasInterrupted();
}

/// Which results of a call have a gradient follows from which operands do.
static LogicalResult differentiateCalls(ModelOp model, bool scalesLoss) {
  DenseSet<Value> active;
  for (ParameterOp parameter : model.getOps<ParameterOp>())
    if (parameter.isTrained())
      active.insert(parameter);
  auto areAlike = [&](Value a, Value b) {
    return active.contains(a) == active.contains(b);
  };

  DenseMap<Attribute, CallOp> firstCalls;
  for (CallOp call : model.getOps<CallOp>()) {
    auto [first, isNew] = firstCalls.try_emplace(call.getCalleeAttr(), call);
    if (!llvm::equal(call.getInputs(), first->second.getInputs(), areAlike))
      return emitError(call.getLoc())
             << "calls of " << call.getCalleeAttr()
             << " differ in which operands have a gradient, wanted them alike";
    if (isNew && failed(Differentiator(call, scalesLoss).run(active)))
      return failure();
    for (const Port &port :
         getArguments(getFunction(getSegment(call), Phase::Graph)))
      if (port.kind == PortKind::ResultGrad)
        active.insert(call.getResult(port.index));
  }
  return success();
}

/// A buffer that nothing updates, such as a table, needs no sums of changes.
static void freezeIdleBuffers(ModelOp model) {
  auto changes = [](OpOperand &use) {
    auto call = cast<CallOp>(use.getOwner());
    return llvm::any_of(getResults(getFunction(getSegment(call), Phase::Graph)),
                        [&](const Port &port) {
                          return port.kind == PortKind::ParameterGrad &&
                                 port.index == use.getOperandNumber();
                        });
  };
  for (ParameterOp parameter : model.getOps<ParameterOp>())
    if (parameter.isBuffer() && !getLogged(parameter) &&
        llvm::none_of(parameter->getUses(), changes))
      parameter.setRole(ParameterRole::Frozen);
}

static LogicalResult differentiate(ModelOp model) {
  ModuleOp module = model.getParentOp();
  bool scalesLoss = computesInF16(module);
  if (scalesLoss)
    module->setAttr(kScalesLossAttr, UnitAttr::get(model.getContext()));
  if (failed(differentiateCalls(model, scalesLoss)))
    return failure();
  freezeIdleBuffers(model);
  setForm(model, Form::Step);
  return success();
}

namespace {
struct AutodiffPass : oslo::impl::AutodiffPassBase<AutodiffPass> {
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Segmented);
    if (failed(model) ||
        failed(model->isForwardOnly() ? buildReports(*model)
                                      : differentiate(*model)) ||
        failed(forEachFollower(getOperation(), Form::Segmented, buildReports)))
      signalPassFailure();
  }
};
} // namespace
