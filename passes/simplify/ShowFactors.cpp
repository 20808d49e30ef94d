//===- ShowFactors.cpp - A model with no reshapes or transposes -----------===//
//
// Builds each op anew on views of its operands, whose dimensions are the
// factors of the old ones. A transpose or a broadcast only changes a view, and
// ends up in the indices of the ops that read it.
//
//===----------------------------------------------------------------------===//

#include "dialects/oslo/Members.h"
#include "dialects/oslo/Segment.h"
#include "passes/simplify/CleanUp.h"
#include "passes/simplify/Factors.h"
#include "passes/simplify/Origins.h"
#include "passes/simplify/Ranges.h"
#include "passes/simplify/View.h"

#include "mlir/Pass/Pass.h"
#include "llvm/ADT/TypeSwitch.h"

namespace oslo {
#define GEN_PASS_DEF_SHOWFACTORSPASS
#include "passes/simplify/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

namespace {

class Rebuilder {
public:
  explicit Rebuilder(ModelOp model)
      : model(model), factors(model), origins(model),
        b(model.getLoc(), model.getContext()) {}

  void run();

private:
  /// An op with indices, where each has become those of its factors.
  struct Spelled {
    SmallVector<Named> operands;
    /// All the indices of each operand, and of the result.
    SmallVector<std::string> terms;
    std::string result;
  };
  /// A view in which `dim` of the old tensor is one dimension, `index`.
  struct Along {
    View view;
    std::string all;
    char index;
  };

  View rebuild(MapOp op);
  View rebuild(ContractOp op);
  View rebuild(SliceOp op);
  View rebuild(ConcatOp op);
  View rebuild(FourierOp op);
  View rebuild(GatherOp op);
  View rebuild(ScatterOp op);
  View rebuild(DropoutOp op);
  View rebuild(StopGradientOp op);
  View rebuild(ParameterOp op);
  View rebuildReduction(Operation *op, const Indices &indices);
  View rebuildAlong(Operation *op, int64_t dim);
  View rebuildRows(Operation *op);
  void rebuildAsItIs(Operation *op);
  std::optional<View> tryRebuild(Operation *op);

  Spelled spell(IndexSpace &space, Operation *op, const Indices &indices);
  Spelled spellLookup(IndexSpace &space, Value table, Value positions,
                      int64_t dim, int64_t batch);
  Along along(IndexSpace &space, Value old, int64_t dim,
              ArrayRef<int64_t> minor = {});
  std::string chooseOrder(ValueRange old, ArrayRef<Named> tensors) const;
  Value sliceConstant(Value tensor, int64_t dim, int64_t start, int64_t extent);
  Value inOldShape(Value old);
  Value cloneOn(Operation *op, ValueRange operands, ArrayRef<int64_t> shape);
  void adopt(Value old, Value same);
  void record(Value old, View view);

  ModelOp model;
  Factors factors;
  Origins origins;
  TensorBuilder b;
  KnownVectors vectors;
  DenseMap<Value, View> views;
  /// The copies of the parameters that keep their shapes.
  DenseMap<Value, Value> unchanged;
};

} // namespace

//===----------------------------------------------------------------------===//
// Between old values and views
//===----------------------------------------------------------------------===//

void Rebuilder::record(Value old, View view) {
  if (origins.isConstant(old)) {
    view.tensor.value = vectors.simplify(b, view.tensor.value);
    view.tensor.term.resize(getTensorType(view.tensor.value).getRank());
  }
  views[old] = regroup(b, view, factors.get(old));
}

/// `same` has the type of `old`.
void Rebuilder::adopt(Value old, Value same) {
  IndexSpace space(b);
  std::string all = space.add(getTensorType(old).getShape());
  Named tensor{same, all};
  if (model.getBatchSize() == 1 && origins.hasInput(old))
    tensor.term.insert(0, 1, kOnlySample);
  record(old, space.view(tensor, all));
}

Value Rebuilder::inOldShape(Value old) {
  ArrayRef<int64_t> shape = getTensorType(old).getShape();
  IndexSpace space(b);
  return space.arrange(regroup(b, views.at(old), shape).tensor,
                       space.add(shape));
}

Value Rebuilder::cloneOn(Operation *op, ValueRange operands,
                         ArrayRef<int64_t> shape) {
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  Value result = copy->getResult(0);
  result.setType(getTensorType(result).clone(shape));
  return result;
}

void Rebuilder::rebuildAsItIs(Operation *op) {
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return inOldShape(operand); });
  // An update names its buffer, and a view of that would not do.
  if (isa<UpdateOp>(op))
    operands.front() = unchanged.lookup(op->getOperand(0));
  if (op->getNumResults() == 0)
    return op->setOperands(operands);
  Operation *copy = isa<InputOp>(op) ? op : b.clone(*op);
  if (isa<ParameterOp>(op))
    unchanged[op->getResult(0)] = copy->getResult(0);
  copy->setOperands(operands);
  b.setInsertionPointAfter(copy);
  for (auto [old, same] : llvm::zip(op->getResults(), copy->getResults()))
    adopt(old, same);
}

View Rebuilder::rebuild(ParameterOp op) {
  SmallVector<int64_t> shape = factors.get(op);
  auto copy = cloneOn(op, {}, shape).getDefiningOp<ParameterOp>();
  if (!op.getStored() && copy.getType() != op.getType())
    copy.setStored(op.getType().getShape());
  return {{copy, Indices::ofRank(std::ssize(shape))}, shape};
}

//===----------------------------------------------------------------------===//
// Ops with indices
//===----------------------------------------------------------------------===//

Rebuilder::Spelled Rebuilder::spell(IndexSpace &space, Operation *op,
                                    const Indices &indices) {
  llvm::SmallDenseMap<char, std::string> spellings;
  auto spellTerm = [&](StringRef term, Value old) {
    std::string all;
    for (auto [dim, index] : llvm::enumerate(term)) {
      if (!spellings.contains(index))
        spellings[index] = space.add(factors.get(old, int64_t(dim)));
      all += spellings[index];
    }
    return all;
  };
  Spelled spelled;
  for (auto [old, term] : llvm::zip(op->getOperands(), indices.operands)) {
    spelled.terms.push_back(spellTerm(term, old));
    spelled.operands.push_back(
        IndexSpace::name(views.at(old), spelled.terms.back()));
  }
  spelled.result = spellTerm(indices.result, op->getResult(0));
  return spelled;
}

/// A result lies as the largest of its operands that hold samples does.
std::string Rebuilder::chooseOrder(ValueRange old,
                                   ArrayRef<Named> tensors) const {
  auto ranked = llvm::to_vector(llvm::seq(tensors.size()));
  auto weigh = [&](size_t at) {
    return std::pair(origins.hasInput(old[at]),
                     getTensorType(tensors[at].value).getNumElements());
  };
  llvm::sort(ranked, [&](size_t x, size_t y) {
    return std::pair(weigh(y), x) < std::pair(weigh(x), y);
  });
  std::string order;
  for (size_t at : ranked)
    order = mergeIndices(order, tensors[at].term, weigh(ranked[0]).first);
  return order;
}

View Rebuilder::rebuild(MapOp op) {
  IndexSpace space(b);
  Spelled spelled = spell(space, op, op.getParsedIndices());
  Expression expression(op.getLoc());
  auto elements = llvm::map_to_vector(spelled.operands, [&](const Named &each) {
    return expression.read(each,
                           [](MapOp map) { return map.getInputs().empty(); });
  });
  Value scalar = expression.apply(op, elements);

  std::string used;
  for (const Named &leaf : expression.getLeaves(scalar))
    used += leaf.term;
  const Named *leaf = expression.getLeaf(scalar);
  std::string term =
      leaf ? leaf->term
           : keepIndices(chooseOrder(op.getInputs(), spelled.operands), used);
  Value result = expression.build(b, scalar, term,
                                  op.getType().clone(space.getShape(term)));
  return space.view({result, term}, spelled.result);
}

View Rebuilder::rebuild(ContractOp op) {
  IndexSpace space(b);
  Spelled spelled = spell(space, op, op.getParsedIndices());
  std::string summed = dropIndices(spelled.terms[0], spelled.result);
  std::array<Named, 2> sides;
  for (auto [side, given] : llvm::zip(sides, spelled.operands)) {
    side.term = mergeIndices(given.term, summed, /*keepsFirst=*/true);
    side.value = space.arrange(given, side.term);
  }
  auto &[lhs, rhs] = sides;
  if (origins.hasInput(op.getRhs()) && !origins.hasInput(op.getLhs()))
    std::swap(lhs, rhs);

  // A batched product has its batch first, unless that displaces the samples.
  std::string term = dropIndices(lhs.term, summed);
  if (!term.empty() && StringRef(rhs.term).contains(term.front()))
    term = keepIndices(term, rhs.term) + dropIndices(term, rhs.term);
  term += dropIndices(rhs.term, lhs.term);

  std::string indices = Indices::join({lhs.term, rhs.term}, term);
  Type element = op.getType().getElementType();
  Value result =
      summed.empty()
          ? b.map(
                indices, {lhs.value, rhs.value},
                [](ScalarBuilder &s) { return s[0] * s[1]; }, element)
          : b.contract(indices, lhs.value, rhs.value, element);
  return space.view({result, term}, spelled.result);
}

View Rebuilder::rebuildReduction(Operation *op, const Indices &indices) {
  IndexSpace space(b);
  Spelled spelled = spell(space, op, indices);
  std::string reduced = dropIndices(spelled.terms[0], spelled.result);
  const Named &given = spelled.operands[0];
  std::string all =
      mergeIndices(given.term, reduced, origins.hasInput(op->getOperand(0)));
  std::string term = spelled.result.empty() ? "" : dropIndices(all, reduced);
  Value input = space.arrange(given, all);
  Type element = getElementTypeOrSelf(op->getResult(0));
  if (term == all && isa<ReduceOp>(op))
    return space.view({b.convert(input, element), term}, spelled.result);
  Value result = cloneOn(op, input, space.getShape(term));
  result.getDefiningOp()->setAttr("indices",
                                  b.getStringAttr(Indices::join({all}, term)));
  return space.view({result, term}, spelled.result);
}

//===----------------------------------------------------------------------===//
// Ops along one dimension
//===----------------------------------------------------------------------===//

/// The last factors of `dim`, `minor`, stay dimensions of their own.
Rebuilder::Along Rebuilder::along(IndexSpace &space, Value old, int64_t dim,
                                  ArrayRef<int64_t> minor) {
  RankedTensorType type = getTensorType(old);
  SmallVector<int64_t> shape = factors.get(old, 0, dim);
  size_t at = shape.size();
  shape.push_back(type.getDimSize(dim) / llvm::product_of(minor));
  llvm::append_range(shape, minor);
  llvm::append_range(shape, factors.get(old, dim + 1, type.getRank()));
  std::string all = space.add(shape);
  return {regroup(b, views.at(old), shape), all, all[at]};
}

/// A part of a mask or of a table is the same formula on fewer positions.
Value Rebuilder::sliceConstant(Value tensor, int64_t dim, int64_t start,
                               int64_t extent) {
  RankedTensorType type = getTensorType(tensor);
  std::string term = Indices::ofRank(type.getRank());
  Expression expression(b.getLoc());
  Value scalar = expression.read({tensor, term}, [](MapOp) { return true; });
  expression.replaceLeaves([&](const Named &leaf) -> Value {
    size_t at = leaf.term.find(term[dim]);
    if (at == std::string::npos)
      return leaf.value;
    Value part = b.slice(leaf.value, int64_t(at), start, extent);
    Value plain = vectors.simplify(b, part);
    return plain.getType() == part.getType() ? plain : part;
  });
  return expression.build(b, scalar, term, withExtent(type, dim, extent));
}

View Rebuilder::rebuild(SliceOp op) {
  SmallVector<int64_t> whole = factors.get(op.getInput(), op.getDim());
  SmallVector<int64_t> part = factors.get(op, op.getDim());
  SmallVector<int64_t> minor;
  int64_t stride = 1;
  while (!whole.empty() && !part.empty() && whole.back() == part.back() &&
         op.getStart() % (stride * part.back()) == 0) {
    stride *= part.pop_back_val();
    minor.insert(minor.begin(), whole.pop_back_val());
  }

  IndexSpace space(b);
  auto [view, all, index] = along(space, op.getInput(), op.getDim(), minor);
  Named &tensor = view.tensor;
  int64_t start = op.getStart() / stride, extent = llvm::product_of(part);
  if (size_t at = tensor.term.find(index); at != std::string::npos)
    tensor.value = origins.isConstant(op)
                       ? sliceConstant(tensor.value, int64_t(at), start, extent)
                       : b.slice(tensor.value, int64_t(at), start, extent);
  space.getExtent(index) = extent;
  return space.view(tensor, all);
}

/// For an op of one operand with a `dim` attribute.
View Rebuilder::rebuildAlong(Operation *op, int64_t dim) {
  IndexSpace space(b);
  auto [view, all, index] = along(space, op->getOperand(0), dim);
  std::string term =
      mergeIndices(view.tensor.term, keepIndices(all, view.tensor.term + index),
                   origins.hasInput(op->getOperand(0)));
  Value input = space.arrange(view.tensor, term);
  space.getExtent(index) = getTensorType(op->getResult(0)).getDimSize(dim);
  Value result = cloneOn(op, input, space.getShape(term));
  result.getDefiningOp()->setAttr(
      "dim", b.getI64IntegerAttr(int64_t(term.find(index))));
  return space.view({result, term}, all);
}

/// The parts of a complex number stay the last dimension.
View Rebuilder::rebuild(FourierOp op) {
  IndexSpace space(b);
  auto [view, all, index] = along(space, op.getInput(), op.getDim());
  std::string taken = all.substr(all.size() - !op.getRealInput());
  all = dropIndices(all, taken);
  std::string term = dropIndices(view.tensor.term, taken);
  term =
      mergeIndices(term, keepIndices(all, term + index), origins.hasInput(op));
  Value input = space.arrange(view.tensor, term + taken);
  space.getExtent(index) = op.getType().getDimSize(op.getDim());
  std::string given = op.getRealResult() ? "" : space.add(2);
  Value result = cloneOn(op, input, space.getShape(term + given));
  result.getDefiningOp<FourierOp>().setDim(term.find(index));
  return space.view({result, term + given}, all + given);
}

View Rebuilder::rebuild(ConcatOp op) {
  SmallVector<Named> parts;
  for (Value old : op.getInputs().drop_front()) {
    IndexSpace alike(b);
    parts.push_back(along(alike, old, op.getDim()).view.tensor);
  }
  IndexSpace space(b);
  auto [first, all, index] = along(space, op.getInputs()[0], op.getDim());
  parts.insert(parts.begin(), first.tensor);

  std::string term = chooseOrder(op.getInputs(), parts);
  term =
      mergeIndices(term, keepIndices(all, term + index), origins.hasInput(op));
  SmallVector<Value> inputs;
  for (auto [old, part] : llvm::zip_equal(op.getInputs(), parts)) {
    space.getExtent(index) = getTensorType(old).getDimSize(op.getDim());
    inputs.push_back(space.arrange(part, term));
  }
  space.getExtent(index) = op.getType().getDimSize(op.getDim());
  return space.view({b.concat(inputs, int64_t(term.find(index))), term}, all);
}

//===----------------------------------------------------------------------===//
// Lookups
//===----------------------------------------------------------------------===//

/// Gives the terms of the table and of the positions, the index that positions
/// run along as a third, and as the result the term of the rows.
Rebuilder::Spelled Rebuilder::spellLookup(IndexSpace &space, Value table,
                                          Value positions, int64_t dim,
                                          int64_t batch) {
  auto addFrom = [&](Value old, int64_t first) {
    return space.add(factors.get(old, first, getTensorType(old).getRank()));
  };
  std::string shared = space.add(factors.get(table, 0, batch));
  std::string before = shared + space.add(factors.get(table, batch, dim));
  std::string index = space.add(getTensorType(table).getDimSize(dim));
  std::string after = addFrom(table, dim + 1), own = addFrom(positions, batch);
  return {.operands = {IndexSpace::name(views.at(positions), shared + own)},
          .terms = {before + index + after, shared + own, index},
          .result = before + own + after};
}

View Rebuilder::rebuild(GatherOp op) {
  IndexSpace space(b);
  Spelled spelled = spellLookup(space, op.getTable(), op.getPositions(),
                                op.getDim(), op.getBatch());
  const Named &positions = spelled.operands[0];
  const std::string &index = spelled.terms[2];
  Named table = IndexSpace::name(
      regroup(b, views.at(op.getTable()), space.getShape(spelled.terms[0])),
      spelled.terms[0]);

  std::string shared = keepIndices(positions.term, table.term);
  if (positions.value.getDefiningOp<IotaOp>() && shared.empty() &&
      space.getShape(positions.term) == space.getShape(index) &&
      !op.getFrozen())
    return space.view(
        {table.value, renameIndices(table.term, index, positions.term)},
        spelled.result);

  // The samples come first, from whichever operand has them.
  if (origins.hasInput(op.getTable()))
    shared = keepIndices(table.term, positions.term);
  std::string own = dropIndices(positions.term, shared);
  std::string rest = dropIndices(table.term, shared);
  bool leadsWithPositions =
      origins.hasInput(op.getPositions()) && !origins.hasInput(op.getTable());
  if (leadsWithPositions || !StringRef(rest).contains(index))
    rest = index + dropIndices(rest, index);
  std::string term = shared + rest;
  size_t dim = term.find(index);
  Value result = b.gather(space.arrange(table, term),
                          space.arrange(positions, shared + own), int64_t(dim),
                          op.getFrozen(), int64_t(shared.size()));
  return space.view({result, term.replace(dim, 1, own)}, spelled.result);
}

View Rebuilder::rebuild(ScatterOp op) {
  IndexSpace space(b);
  Spelled spelled = spellLookup(space, op->getResult(0), op.getPositions(),
                                op.getDim(), op.getBatch());
  const Named &positions = spelled.operands[0];
  const std::string &table = spelled.terms[0], &index = spelled.terms[2];
  Named updates = IndexSpace::name(views.at(op.getUpdates()), spelled.result);

  std::string own = dropIndices(spelled.terms[1], table);
  std::string shared = keepIndices(table, positions.term);
  if (model.getBatchSize() == 1 && origins.hasInput(op->getResult(0)))
    shared.insert(0, 1, kOnlySample);
  std::string rest = dropIndices(
      mergeIndices(updates.term, spelled.result, /*keepsFirst=*/false), shared);
  size_t split = std::min(rest.find_first_of(own), rest.size());
  std::string before = shared + rest.substr(0, split);
  std::string after = dropIndices(rest.substr(split), own);

  std::string term = before + index + after;
  Value into;
  if (op.getInto())
    into = space.arrange(
        IndexSpace::name(
            regroup(b, views.at(op.getInto()), space.getShape(table)), table),
        term);
  Value result = b.scatter(
      op.getKind(), space.arrange(updates, before + own + after),
      space.arrange(positions, shared + own), space.getExtent(index[0]),
      int64_t(before.size()), int64_t(shared.size()), into);
  return space.view({result, term}, table);
}

//===----------------------------------------------------------------------===//
// Composites
//===----------------------------------------------------------------------===//

/// For a norm, a softmax or a cross-entropy.
View Rebuilder::rebuildRows(Operation *op) {
  IndexSpace space(b);
  Value old = op->getOperand(0);
  auto [view, all, index] = along(space, old, getTensorType(old).getRank() - 1);
  std::string rows = dropIndices(view.tensor.term, StringRef(&index, 1));
  if (isa<CrossEntropyOp>(op)) {
    all.pop_back();
    const Named &labels = views.at(op->getOperand(1)).tensor;
    rows = mergeIndices(rows, labels.term, origins.hasInput(old));
    Value logits = space.arrange(view.tensor, rows + index);
    return space.view({cloneOn(op, {logits, space.arrange(labels, rows)},
                               space.getShape(rows)),
                       rows},
                      all);
  }
  std::string term = rows + index;
  SmallVector<Value> operands{space.arrange(view.tensor, term)};
  for (Value weight : op->getOperands().drop_front())
    operands.push_back(inOldShape(weight));
  return space.view({cloneOn(op, operands, space.getShape(term)), term}, all);
}

/// Each element draws its own number, so nothing stays broadcast.
View Rebuilder::rebuild(DropoutOp op) {
  IndexSpace space(b);
  const View &view = views.at(op.getInput());
  std::string all = space.add(view.shape);
  std::string term = mergeIndices(view.tensor.term, all, origins.hasInput(op));
  Value input = space.arrange(view.tensor, term);
  return space.view({cloneOn(op, input, space.getShape(term)), term}, all);
}

View Rebuilder::rebuild(StopGradientOp op) {
  View view = views.at(op.getInput());
  if (origins.hasParameter(op))
    view.tensor.value = b.stopGradient(view.tensor.value);
  return view;
}

//===----------------------------------------------------------------------===//
// The pass
//===----------------------------------------------------------------------===//

/// Empty for an op that keeps its shapes.
std::optional<View> Rebuilder::tryRebuild(Operation *op) {
  auto needsOldShape = [](Operation *user) {
    return isa<ConvolutionOp, UpdateOp>(user);
  };
  if (isa<ParameterOp>(op) && (op->hasAttr(kMembersAttr) ||
                               llvm::any_of(op->getUsers(), needsOldShape)))
    return std::nullopt;
  return TypeSwitch<Operation *, std::optional<View>>(op)
      .Case<MapOp, ContractOp, SliceOp, ConcatOp, FourierOp, GatherOp,
            ScatterOp, DropoutOp, StopGradientOp, ParameterOp>(
          [&](auto each) { return rebuild(each); })
      .Case<ReduceOp, MeanOp>([&](auto each) {
        return rebuildReduction(op, each.getParsedIndices());
      })
      .Case<PadOp, CumsumOp>(
          [&](auto each) { return rebuildAlong(op, each.getDim()); })
      .Case<NormOp, SoftmaxOp, CrossEntropyOp>(
          [&](auto) { return rebuildRows(op); })
      .Case([&](ReshapeOp each) { return views.at(each.getInput()); })
      .Default(std::nullopt);
}

void Rebuilder::run() {
  for (Operation *op : llvm::to_vector(
           llvm::make_pointer_range(model.getBody()->getOperations()))) {
    b.setInsertionPoint(op);
    b.setLoc(op->getLoc());
    if (std::optional<View> view = tryRebuild(op))
      record(op->getResult(0), *view);
    else
      rebuildAsItIs(op);
  }
}

namespace {
struct ShowFactorsPass : oslo::impl::ShowFactorsPassBase<ShowFactorsPass> {
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model))
      return signalPassFailure();
    eraseUnused(*model);
    Rebuilder(*model).run();
    cleanUp(*model);
  }
};
} // namespace
