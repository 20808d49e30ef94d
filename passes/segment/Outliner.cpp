//===- Outliner.cpp - From lists of ops to calls of segments --------------===//

#include "passes/segment/Outliner.h"

#include "dialects/oslo/ForwardOnly.h"
#include "dialects/oslo/Members.h"
#include "dialects/oslo/Names.h"
#include "dialects/oslo/Source.h"
#include "dialects/oslo/Tables.h"
#include "passes/autodiff/Active.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace oslo;

Outliner::Outliner(ModelOp model, const DenseSet<Operation *> &pinned)
    : model(model), symbols(model->getParentOp()), unique(pinned) {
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
    if (isa<ParameterOp, UpdateOp, OutputOp, MetricOp>(op) ||
        trained.contains(&op) ||
        (fedByState.contains(&op) && fedByData.contains(&op)))
      unique.insert(&op);
  }
}

void Outliner::gather(Piece &piece, ValueRange roots) const {
  SetVector<Operation *> ops(piece.own.begin(), piece.own.end());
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

void Outliner::complete(MutableArrayRef<Piece> pieces) const {
  ValueRange lossOperands = ModelOp(model).getBody()->back().getOperands();
  DenseMap<Operation *, Piece *> owners;
  for (Piece &piece : pieces) {
    gather(piece, &piece == &pieces.back() ? lossOperands : ValueRange());
    for (Value operand : piece.operands)
      if (Piece *producer = owners.lookup(operand.getDefiningOp()))
        producer->results.push_back(operand);
    for (Operation *op : piece.own)
      owners[op] = &piece;
  }
  llvm::append_range(pieces.back().results, lossOperands);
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

Outliner::OperandKind Outliner::getKind(Value operand) const {
  auto parameter = operand.getDefiningOp<ParameterOp>();
  return {isa<InputOp>(operand.getDefiningOp()),
          parameter ? std::optional(parameter.getRole()) : std::nullopt,
          active.contains(operand)};
}

SegmentOp Outliner::findEqual(func::FuncOp graph, const Key &key,
                              ArrayAttr names) {
  for (auto &[segment, knownKey] : distinct) {
    if (knownKey == key &&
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

CallOp Outliner::outline(const Piece &piece, ValueRange inputs, bool isLast) {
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
  Key key{piece.kin, {}};
  for (Value operand : piece.operands)
    key.second.push_back(getKind(operand));
  // The last segment is going to hold the loss, so it is shared with none.
  SegmentOp segment = isLast ? nullptr : findEqual(*graph, key, names);
  OpBuilder b(model.getContext());
  if (!segment) {
    bool hasLoss = isLast && getEntry(model) != EntryPoint::Predict;
    segment = SegmentOp::create(
        b, loc, hasLoss ? "loss" : nameAfterLargestParameter(inputs));
    segment.getRegion().emplaceBlock().push_back(graph.release());
    if (names)
      segment->setAttr(kInputNamesAttr, names);
    symbols.insert(segment, model->getIterator());
    distinct.emplace_back(segment, key);
  } else {
    shareInputNames(segment, names);
  }
  b.setInsertionPoint(&model.getBody()->back());
  return CallOp::create(b, loc, ValueRange(piece.results).getTypes(),
                        segment.getSymName(), inputs, site,
                        /*placement=*/nullptr);
}

/// The ops themselves are going to become ports.
static void recordOutputs(ModelOp model) {
  Builder b(model.getContext());
  SmallVector<Attribute> outputs;
  for (OutputOp output : model.getOps<OutputOp>()) {
    NamedAttrList record(output->getAttrDictionary());
    record.set("type", TypeAttr::get(output.getValue().getType()));
    outputs.push_back(record.getDictionary(b.getContext()));
  }
  if (!outputs.empty())
    model->setAttr(kOutputsAttr, b.getArrayAttr(outputs));
}

void Outliner::outline(ArrayRef<Piece> pieces) {
  recordOutputs(model);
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
    if (!isa<InputOp, ParameterOp, CallOp, LossOp, YieldOp>(op))
      op.erase();
  setForm(model, Form::Segmented);
}
