//===- SegmentPass.cpp - Outlines a model's segments ----------------------===//

#include "dialects/oslo/Members.h"
#include "dialects/oslo/Names.h"
#include "dialects/oslo/Segment.h"
#include "dialects/oslo/Source.h"
#include "dialects/oslo/Tables.h"
#include "passes/Passes.h"
#include "passes/autodiff/Active.h"
#include "passes/forward/Modes.h"
#include "passes/segment/Cuts.h"
#include "passes/segment/ExpertRows.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetOperations.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

namespace oslo {
#define GEN_PASS_DEF_SEGMENTPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

namespace {
/// A segment on its way out of the model.
struct Piece {
  SmallVector<Operation *> ops;
  /// The model's values that it reads, and those that it hands on, once for
  /// each piece that reads them.
  SmallVector<Value> operands, results;
};

/// What sets the gradients of a segment, beside its graph: whether an operand
/// is an input, its role if it is a parameter, and whether it has a gradient.
using OperandKind = std::tuple<bool, std::optional<ParameterRole>, bool>;

class Segmenter {
public:
  explicit Segmenter(ModelOp model)
      : model(model), symbols(model->getParentOp()) {}

  LogicalResult run();

private:
  LogicalResult removeDeadOps();
  void hoistUpdates();
  LogicalResult traceDependences();
  LogicalResult findExperts();
  DenseSet<Operation *> findAnchors(ArrayRef<Operation *> ops);
  SmallVector<Piece> cutIntoPieces();
  void gather(Piece &piece, ArrayRef<Operation *> own, ValueRange roots);
  CallOp outline(const Piece &piece, ValueRange inputs, bool isLast);
  SegmentOp findEqual(func::FuncOp graph, ArrayRef<OperandKind> kinds,
                      ArrayAttr names);
  OperandKind getKind(Value operand) const;

  ModelOp model;
  SymbolTable symbols;
  /// The ops that are never copied, and those that depend on an input.
  DenseSet<Operation *> unique, fedByData;
  DenseSet<Value> active;
  /// The ops of each layer of experts, among which there may be no cut.
  SmallVector<DenseSet<Operation *>> experts;
  SmallVector<std::pair<SegmentOp, SmallVector<OperandKind>>> distinct;
};
} // namespace

LogicalResult Segmenter::removeDeadOps() {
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
void Segmenter::hoistUpdates() {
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

LogicalResult Segmenter::traceDependences() {
  Block &body = *model.getBody();
  markActive(body, active);
  DenseSet<Operation *> trained, fedByState;
  for (Operation &op : body.without_terminator()) {
    auto reads = [&](const DenseSet<Operation *> &set) {
      return llvm::any_of(op.getOperands(), [&](Value operand) {
        return set.contains(operand.getDefiningOp());
      });
    };
    auto parameter = dyn_cast<ParameterOp>(op);
    if ((parameter && parameter.isTrained()) || reads(trained))
      trained.insert(&op);
    if (parameter || reads(fedByState))
      fedByState.insert(&op);
    if (isa<InputOp>(op) || reads(fedByData))
      fedByData.insert(&op);
    if (isa<ParameterOp, UpdateOp>(op) || trained.contains(&op) ||
        (fedByState.contains(&op) && fedByData.contains(&op)))
      unique.insert(&op);
  }

  auto loss = cast<LossOp>(body.back());
  auto isAnyIn = [](ValueRange values, const DenseSet<Operation *> &set) {
    return llvm::any_of(values, [&](Value value) {
      return set.contains(value.getDefiningOp());
    });
  };
  if (isAnyIn(loss.getWeights(), unique))
    return emitError(loss.getLoc(), "the weights of the loss depend on a "
                                    "parameter, wanted on inputs alone");
  if (!isAnyIn(loss.getTerms(), fedByData))
    return emitError(loss.getLoc(), "the loss does not depend on any input");
  if (llvm::none_of(loss.getTerms(),
                    [&](Value terms) { return active.contains(terms); }))
    return emitError(loss.getLoc(),
                     "no gradient flows from the loss to a trained parameter");
  return success();
}

LogicalResult Segmenter::findExperts() {
  for (RouteOp route : model.getOps<RouteOp>()) {
    if (!fedByData.contains(route))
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
    return unique.contains(operand.getDefiningOp()) &&
           !fedByData.contains(operand.getDefiningOp());
  };
  DenseSet<Operation *> anchors;
  for (Operation *op : ops)
    if (fedByData.contains(op) && appliesWeight(op, isWeight))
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

/// Ops that depend on no parameter, such as masks and rotary tables, are copied
/// into each piece that needs them, so that they never cross a cut. So are
/// those that depend on no input and on nothing trained.
void Segmenter::gather(Piece &piece, ArrayRef<Operation *> own,
                       ValueRange roots) {
  SetVector<Operation *> ops(own.begin(), own.end());
  auto visit = [&](ValueRange values) {
    for (Value value : values)
      if (Operation *op = value.getDefiningOp();
          !unique.contains(op) && !isa<InputOp>(op))
        ops.insert(op);
  };
  visit(roots);
  for (size_t visited = 0; visited < ops.size();)
    visit(ops[visited++]->getOperands());

  piece.ops.assign(ops.begin(), ops.end());
  llvm::sort(piece.ops,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  SetVector<Value> operands;
  auto read = [&](ValueRange values) {
    for (Value value : values)
      if (!ops.contains(value.getDefiningOp()))
        operands.insert(value);
  };
  for (Operation *op : piece.ops)
    read(op->getOperands());
  read(roots);
  piece.operands = operands.takeVector();
}

SmallVector<Piece> Segmenter::cutIntoPieces() {
  SmallVector<Operation *> ops;
  for (Operation &op : model.getBody()->without_terminator())
    if (unique.contains(&op) && !isa<ParameterOp>(op))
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

  ValueRange lossOperands = model.getBody()->back().getOperands();
  SmallVector<Piece> pieces(ends.size());
  DenseMap<Operation *, Piece *> owners;
  size_t start = 0;
  for (auto [piece, end] : llvm::zip_equal(pieces, ends)) {
    ArrayRef<Operation *> own = ArrayRef(ops).slice(start, end - start);
    gather(piece, own, end == ops.size() ? lossOperands : ValueRange());
    for (Value operand : piece.operands)
      if (Piece *producer = owners.lookup(operand.getDefiningOp()))
        producer->results.push_back(operand);
    for (Operation *op : own)
      owners[op] = &piece;
    start = end;
  }
  llvm::append_range(pieces.back().results, lossOperands);
  return pieces;
}

/// "h.3.mlp.c_fc.weight" gives "mlp", and "wte.weight" gives "wte".
static std::string nameAfterLargestParameter(ValueRange inputs) {
  StringRef name = "segment";
  int64_t largest = 0;
  for (Value input : inputs) {
    auto parameter = input.getDefiningOp<ParameterOp>();
    if (!parameter || getTableValues(parameter))
      continue;
    SmallVector<Member> members = getMembers(parameter);
    int64_t bytes = getByteSize(input.getType()) /
                    std::max<int64_t>(std::ssize(members), 1);
    if (bytes > largest) {
      largest = bytes;
      name = members.empty() ? parameter.getName() : members[0].name.strref();
    }
  }
  SmallVector<StringRef> parts;
  name.split(parts, '.');
  if (parts.size() > 1)
    parts.pop_back();
  auto isNumber = [](StringRef part) {
    return llvm::all_of(part, llvm::isDigit);
  };
  const auto *number = llvm::find_if(parts, isNumber);
  if (const auto *word = std::find_if_not(number, std::cend(parts), isNumber);
      word != parts.end())
    return word->str();
  return (isNumber(parts.back()) ? "layer" : parts.back()).str();
}

/// Makes the random sites count from 0, and returns where they counted from.
static int64_t rebaseSites(func::FuncOp graph) {
  constexpr StringLiteral kSite = "site";
  std::optional<int64_t> base;
  for (Operation &op : graph.front())
    if (auto site = op.getAttrOfType<IntegerAttr>(kSite))
      base = std::min(base.value_or(INT64_MAX), site.getInt());
  for (Operation &op : graph.front())
    if (auto site = op.getAttrOfType<IntegerAttr>(kSite))
      op.setAttr(kSite, IntegerAttr::get(site.getType(),
                                         site.getInt() - base.value_or(0)));
  return base.value_or(0);
}

OperandKind Segmenter::getKind(Value operand) const {
  auto parameter = operand.getDefiningOp<ParameterOp>();
  return {isa<InputOp>(operand.getDefiningOp()),
          parameter ? std::optional(parameter.getRole()) : std::nullopt,
          active.contains(operand)};
}

SegmentOp Segmenter::findEqual(func::FuncOp graph, ArrayRef<OperandKind> kinds,
                               ArrayAttr names) {
  for (auto &[segment, knownKinds] : distinct) {
    if (llvm::equal(knownKinds, kinds) &&
        (model->hasAttr(kDerivedNamesAttr) ||
         segment->getAttr(kInputNamesAttr) == names) &&
        OperationEquivalence::isRegionEquivalentTo(
            &getFunction(segment, Phase::Graph).getBody(), &graph.getBody(),
            OperationEquivalence::IgnoreLocations))
      return segment;
  }
  return nullptr;
}

/// An input of `segment` keeps its name only if this call has it too.
static void shareInputNames(SegmentOp segment, ArrayAttr names) {
  auto own = segment->getAttrOfType<ArrayAttr>(kInputNamesAttr);
  if (!own)
    return;
  Builder b(segment);
  SmallVector<Attribute> shared;
  for (auto [index, name] : llvm::enumerate(own))
    shared.push_back(names && names[index] == name ? name
                                                   : b.getStringAttr(""));
  segment->setAttr(kInputNamesAttr, b.getArrayAttr(shared));
}

CallOp Segmenter::outline(const Piece &piece, ValueRange inputs, bool isLast) {
  Location loc = piece.ops.back()->getLoc();
  OwningOpRef<func::FuncOp> graph =
      createFunction(loc, getPhaseName(Phase::Graph));
  IRMapping copies;
  for (auto [index, operand] : llvm::enumerate(piece.operands))
    copies.map(operand,
               addArgument(*graph, {PortKind::Operand, unsigned(index)},
                           operand.getType())
                   .value);
  for (Operation *op : piece.ops)
    graph->front().push_back(op->clone(copies));
  SmallVector<Port> results;
  for (auto [index, result] : llvm::enumerate(piece.results))
    results.push_back(
        {PortKind::Result, unsigned(index), {}, copies.lookup(result)});
  setResults(*graph, results);
  int64_t site = rebaseSites(*graph);

  ArrayAttr names = getNames(piece.operands);
  auto kinds = llvm::map_to_vector(
      piece.operands, [&](Value operand) { return getKind(operand); });
  // The last segment is going to hold the loss, so it is shared with none.
  SegmentOp segment = isLast ? nullptr : findEqual(*graph, kinds, names);
  OpBuilder b(model.getContext());
  if (!segment) {
    segment = SegmentOp::create(
        b, loc, isLast ? "loss" : nameAfterLargestParameter(inputs));
    segment.getRegion().emplaceBlock().push_back(graph.release());
    if (names)
      segment->setAttr(kInputNamesAttr, names);
    symbols.insert(segment, model->getIterator());
    distinct.emplace_back(segment, kinds);
  } else {
    shareInputNames(segment, names);
  }
  b.setInsertionPoint(&model.getBody()->back());
  return CallOp::create(b, loc, ValueRange(piece.results).getTypes(),
                        segment.getSymName(), inputs, site,
                        /*placement=*/nullptr);
}

LogicalResult Segmenter::run() {
  keepTraining(model);
  if (failed(removeDeadOps()))
    return failure();
  hoistUpdates();
  if (failed(traceDependences()) || failed(findExperts()))
    return failure();
  SmallVector<Piece> pieces = cutIntoPieces();

  // The call results that stand for a value, last reader first.
  DenseMap<Value, SmallVector<Value>> unread;
  auto take = [&](Value value) {
    auto found = unread.find(value);
    return found == unread.end() ? value : found->second.pop_back_val();
  };
  CallOp call;
  for (const Piece &piece : pieces) {
    call = outline(piece, llvm::map_to_vector(piece.operands, take),
                   /*isLast=*/&piece == &pieces.back());
    for (OpResult result : llvm::reverse(call.getResults()))
      unread[piece.results[result.getResultNumber()]].push_back(result);
  }
  Block &body = *model.getBody();
  body.back().setOperands(call.getResults());

  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (!isa<InputOp, ParameterOp, CallOp, LossOp>(op))
      op.erase();
  setForm(model, Form::Segmented);
  return success();
}

namespace {
struct SegmentPass : oslo::impl::SegmentPassBase<SegmentPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model) || failed(Segmenter(*model).run()))
      signalPassFailure();
  }
};
} // namespace
