//===- SegmentPass.cpp - Outlines a model's segments ----------------------===//

#include "passes/Passes.h"
#include "passes/forward/Modes.h"
#include "passes/segment/Cuts.h"
#include "passes/segment/ExpertRows.h"
#include "passes/segment/Follower.h"

#include "llvm/ADT/SetOperations.h"
#include "llvm/ADT/SetVector.h"

namespace oslo {
#define GEN_PASS_DEF_SEGMENTPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

namespace {
class Segmenter {
public:
  explicit Segmenter(ModelOp model) : model(model), outliner(model) {}

  LogicalResult run(MutableArrayRef<Follower> followers);

private:
  LogicalResult checkLoss();
  LogicalResult findExperts();
  DenseSet<Operation *> findAnchors(ArrayRef<Operation *> ops);
  std::vector<Piece> cutIntoPieces();

  ModelOp model;
  Outliner outliner;
  /// The ops of each layer of experts, among which there may be no cut.
  SmallVector<DenseSet<Operation *>> experts;
};
} // namespace

static LogicalResult removeDeadOps(ModelOp model) {
  Block &body = *model.getBody();
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body))) {
    if (!op.use_empty() || isa<LossOp, UpdateOp>(op))
      continue;
    if (auto parameter = dyn_cast<ParameterOp>(op);
        parameter && parameter.isTrained())
      return emitError(op.getLoc())
             << "the loss does not depend on parameter "
             << parameter.getNameAttr() << "; use it or remove it";
    op.erase();
  }
  return success();
}

/// Runs each update as soon as it can, so that nothing crosses a cut for it,
/// and layers stay alike wherever the source wrote their updates.
static void hoistUpdates(ModelOp model) {
  Block &body = *model.getBody();
  SetVector<Operation *> hoisted;
  auto isHoisted = [&](Operation *user) { return hoisted.contains(user); };
  for (Operation &op : llvm::reverse(body.without_terminator()))
    if (auto parameter = dyn_cast<ParameterOp>(op);
        (parameter && parameter.isBuffer()) ||
        llvm::all_of(op.getUsers(), isHoisted))
      hoisted.insert(&op);

  for (Operation *op : llvm::reverse(hoisted)) {
    Operation *latest = nullptr;
    for (Value operand : op->getOperands())
      if (!latest || latest->isBeforeInBlock(operand.getDefiningOp()))
        latest = operand.getDefiningOp();
    if (latest)
      op->moveAfter(latest);
    else
      op->moveBefore(&body.front());
  }
}

LogicalResult Segmenter::checkLoss() {
  auto loss = cast<LossOp>(model.getBody()->back());
  if (llvm::any_of(loss.getWeights(), [&](Value weights) {
        return outliner.isUnique(weights.getDefiningOp());
      }))
    return emitError(loss.getLoc(), "the weights of the loss depend on a "
                                    "parameter, wanted on inputs alone");
  if (llvm::none_of(loss.getTerms(), [&](Value terms) {
        return outliner.isFedByData(terms.getDefiningOp());
      }))
    return emitError(loss.getLoc(), "the loss does not depend on any input");
  if (llvm::none_of(loss.getTerms(),
                    [&](Value terms) { return outliner.hasGradient(terms); }))
    return emitError(loss.getLoc(),
                     "no gradient flows from the loss to a trained parameter");
  return success();
}

LogicalResult Segmenter::findExperts() {
  for (RouteOp route : model.getOps<RouteOp>()) {
    if (!outliner.isFedByData(route))
      return emitError(route.getLoc(), "the choices of experts are constant, "
                                       "wanted them to depend on an input");
    FailureOr<DenseSet<Operation *>> ops = findRowOps(route);
    if (failed(ops))
      return failure();
    experts.push_back(std::move(*ops));
  }
  for (GroupedContractOp op : model.getOps<GroupedContractOp>())
    if (!op.getGroups().getDefiningOp<RouteOp>())
      return emitError(op.getLoc(), "wanted the groups of an oslo.route");
  return success();
}

/// If `op` narrows by a trained weight, and all that follows is a product that
/// widens again, maybe after a scale or an activation, gives that product.
static Operation *findWidening(Operation *op) {
  auto isTrained = [](Value operand) {
    auto parameter = operand.getDefiningOp<ParameterOp>();
    return parameter && parameter.isTrained();
  };
  if (!isa<ContractOp>(op) || !op->hasOneUse() || !appliesWeight(op, isTrained))
    return nullptr;
  Operation *next = *op->user_begin();
  if (isa<MapOp>(next) && next->getNumOperands() == 1 && next->hasOneUse())
    next = *next->user_begin();
  return isa<ContractOp>(next) && appliesWeight(next, isTrained) &&
                 getByteSize(op->getResult(0).getType()) <
                     getByteSize(next->getResult(0).getType())
             ? next
             : nullptr;
}

/// The products and lookups between which cuts are made. Adapters count as
/// parts of the frozen products beside them.
DenseSet<Operation *> Segmenter::findAnchors(ArrayRef<Operation *> ops) {
  // A parameter, or what is made of parameters alone, such as a transpose.
  auto isWeight = [&](Value operand) {
    return outliner.isUnique(operand.getDefiningOp()) &&
           !outliner.isFedByData(operand.getDefiningOp());
  };
  DenseSet<Operation *> anchors;
  for (Operation *op : ops)
    if (outliner.isFedByData(op) && appliesWeight(op, isWeight))
      anchors.insert(op);
  for (const DenseSet<Operation *> &layer : experts)
    llvm::set_subtract(anchors, layer);
  if (llvm::none_of(model.getOps<ParameterOp>(),
                    [](ParameterOp op) { return op.isFrozen(); }))
    return anchors;
  for (Operation *op : ops) {
    if (Operation *widening = findWidening(op)) {
      anchors.erase(op);
      anchors.erase(widening);
    }
  }
  return anchors;
}

std::vector<Piece> Segmenter::cutIntoPieces() {
  SmallVector<Operation *> ops;
  for (Operation &op : model.getBody()->without_terminator())
    if (outliner.isUnique(&op) && !isa<ParameterOp>(op))
      ops.push_back(&op);
  DenseSet<Operation *> anchors = findAnchors(ops);
  SmallVector<size_t> ends =
      findCuts(ops, [&](Operation *op) { return anchors.contains(op); });
  for (const DenseSet<Operation *> &layer : experts) {
    auto isOwn = [&](Operation *op) { return layer.contains(op); };
    size_t first = llvm::find_if(ops, isOwn) - ops.begin();
    size_t end = ops.rend() - llvm::find_if(llvm::reverse(ops), isOwn);
    llvm::erase_if(ends, [&](size_t cut) { return first < cut && cut < end; });
  }
  ends.push_back(ops.size());

  std::vector<Piece> pieces;
  size_t start = 0;
  for (size_t end : ends) {
    pieces.push_back({{ops.begin() + start, ops.begin() + end}});
    start = end;
  }
  outliner.complete(pieces);
  return pieces;
}

LogicalResult Segmenter::run(MutableArrayRef<Follower> followers) {
  if ((!model.isForwardOnly() && failed(checkLoss())) || failed(findExperts()))
    return failure();
  std::vector<Piece> pieces = cutIntoPieces();
  for (Follower &follower : followers)
    follower.noteCuts(pieces);
  outliner.outline(pieces);
  for (Follower &follower : followers)
    follower.segment();
  return success();
}

static LogicalResult segment(ModelOp model, bool withForwardOnly) {
  if (model.isForwardOnly())
    return Segmenter(model).run({});
  std::vector<Follower> followers;
  if (withForwardOnly) {
    for (EntryPoint entry : {EntryPoint::Evaluate, EntryPoint::Predict}) {
      if (std::string why = findObstacle(model, entry); why.empty())
        followers.emplace_back(model, entry);
      else
        setAbsence(model.getParentOp(), entry, why);
    }
  }
  keepTraining(model);
  if (failed(removeDeadOps(model)))
    return failure();
  hoistUpdates(model);
  return Segmenter(model).run(followers);
}

namespace {
struct SegmentPass : oslo::impl::SegmentPassBase<SegmentPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model) || failed(segment(*model, withForwardOnly)))
      signalPassFailure();
  }
};
} // namespace
