//===- Graft.cpp - One graph for training and evaluation ------------------===//
//
// Each op of training looks for its twin: an equal op of evaluation, whose
// operands are the twins of its own. Past a difference there is none, so an
// equal op from the same source stands in, and modes make up for the operands
// that differ. Any such choice is right; a good one copies few ops.
//
//===----------------------------------------------------------------------===//

#include "tools/import/Graft.h"

#include "passes/simplify/Dataflow.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

#include <deque>
#include <map>

using namespace mlir;
using namespace oslo;

namespace {
/// Sorts ops into those that are equal but for the values of their operands.
class Kinds {
public:
  /// The first op that was seen of this kind.
  Operation *get(Operation *op);

private:
  DenseMap<Operation *, Operation *> known;
  std::map<size_t, SmallVector<Operation *, 1>> byHash;
};

class Grafter {
public:
  Grafter(RawModel &training, RawModel &evaluation)
      : b(training), own(*training.getModel().getBody()),
        other(*evaluation.getModel().getBody()) {}

  Value run(Value loss, Value evaluationLoss);

private:
  using Signature = SmallVector<const void *, 4>;
  using Origin = std::pair<Operation *, Location>;

  Signature getSignature(Operation *op, ValueRange operands);
  Origin getOrigin(Operation *op) { return {kinds.get(op), op->getLoc()}; }
  void indexEvaluation(Value &loss);
  bool skipsProduct(Operation *candidate);
  Operation *findStandIn(Operation *op);
  void findTwins(Value loss);
  Value realize(Value wanted, Operation *user);
  void addModes();

  RawModel &b;
  Block &own, &other;
  Kinds kinds;
  /// The ops of evaluation.
  std::map<Signature, Operation *> bySignature;
  DenseMap<Origin, std::deque<Operation *>> byOrigin;
  /// How many products of training are still to be visited.
  DenseMap<Origin, int> comingProducts;
  /// From training to evaluation, and back to the first that has it.
  DenseMap<Value, Value> twins, holders;
  /// The ops of training that evaluation runs.
  SetVector<Operation *> shared;
};
} // namespace

static bool areAlike(Operation *lhs, Operation *rhs) {
  auto haveEqualBodies = [](Region &left, Region &right) {
    return OperationEquivalence::isRegionEquivalentTo(
        &left, &right, OperationEquivalence::IgnoreLocations);
  };
  return lhs->getName() == rhs->getName() &&
         lhs->getAttrDictionary() == rhs->getAttrDictionary() &&
         llvm::equal(lhs->getOperandTypes(), rhs->getOperandTypes()) &&
         llvm::equal(lhs->getResultTypes(), rhs->getResultTypes()) &&
         llvm::equal(lhs->getRegions(), rhs->getRegions(), haveEqualBodies);
}

Operation *Kinds::get(Operation *op) {
  if (Operation *first = known.lookup(op))
    return first;
  llvm::hash_code hash = 0;
  op->walk([&](Operation *part) {
    hash = llvm::hash_combine(hash,
                              OperationEquivalence::computeHash(
                                  part, OperationEquivalence::ignoreHashValue,
                                  OperationEquivalence::ignoreHashValue,
                                  OperationEquivalence::IgnoreLocations));
  });
  auto &firsts = byHash[hash];
  const auto *first = llvm::find_if(
      firsts, [&](Operation *seen) { return areAlike(seen, op); });
  return known[op] = first == firsts.end() ? firsts.emplace_back(op) : *first;
}

/// Inputs and parameters go by their names alone.
Grafter::Signature Grafter::getSignature(Operation *op, ValueRange operands) {
  if (isa<InputOp, ParameterOp>(op))
    return {op->getName().getAsOpaquePointer(),
            op->getAttr("name").getAsOpaquePointer(),
            op->getResult(0).getType().getAsOpaquePointer()};
  Signature signature{kinds.get(op)};
  for (Value operand : operands)
    signature.push_back(operand.getAsOpaquePointer());
  return signature;
}

/// Of equal ops, only the first stays in use.
void Grafter::indexEvaluation(Value &loss) {
  for (Operation &op : other) {
    auto [first, isNew] =
        bySignature.try_emplace(getSignature(&op, op.getOperands()), &op);
    if (!isNew && &op == loss.getDefiningOp())
      loss = first->second->getResult(0);
    if (!isNew)
      op.replaceAllUsesWith(first->second);
    else if (op.getNumOperands() > 0 && op.getNumResults() > 0)
      byOrigin[getOrigin(&op)].push_back(&op);
  }
}

/// Whether `candidate` needs a product that training has yet to reach.
bool Grafter::skipsProduct(Operation *candidate) {
  SetVector<Operation *> needed;
  needed.insert(candidate);
  for (size_t visited = 0; visited < needed.size(); ++visited) {
    if (visited > 0 && comingProducts.lookup(getOrigin(needed[visited])) > 0)
      return true;
    for (Value operand : needed[visited]->getOperands())
      if (!holders.contains(operand))
        needed.insert(operand.getDefiningOp());
  }
  return false;
}

/// Of the next few ops from the same source, the one that needs fewest modes.
Operation *Grafter::findStandIn(Operation *op) {
  constexpr size_t kMaxCandidates = 8;
  std::deque<Operation *> &queue = byOrigin[getOrigin(op)];
  llvm::erase_if(queue, [&](Operation *candidate) {
    return holders.contains(candidate->getResult(0));
  });
  Operation *best = nullptr;
  int64_t mostEqual = -1;
  for (size_t at = 0; at < std::min(queue.size(), kMaxCandidates); ++at) {
    int64_t equal = 0;
    for (auto [operand, wanted] :
         llvm::zip_equal(op->getOperands(), queue[at]->getOperands()))
      equal += twins.lookup(operand) == wanted;
    if (equal > mostEqual && !skipsProduct(queue[at]))
      std::tie(best, mostEqual) = std::pair(queue[at], equal);
  }
  return best;
}

/// The scalars that make up the loss. A mode among them would hide its means.
static DenseSet<Operation *> findTail(Value loss) {
  SetVector<Operation *> tail;
  tail.insert(loss.getDefiningOp());
  for (size_t visited = 0; visited < tail.size(); ++visited)
    for (Value operand : tail[visited]->getOperands())
      if (getTensorType(operand).getNumElements() == 1)
        tail.insert(operand.getDefiningOp());
  return {tail.begin(), tail.end()};
}

void Grafter::findTwins(Value loss) {
  DenseSet<Operation *> tail = findTail(loss);
  for (Operation &op : own)
    if (multipliesMatrices(&op))
      ++comingProducts[getOrigin(&op)];
  for (Operation &op : own) {
    if (op.getNumResults() == 0)
      continue;
    if (multipliesMatrices(&op))
      --comingProducts[getOrigin(&op)];
    auto operands = llvm::map_to_vector(
        op.getOperands(), [&](Value operand) { return twins.lookup(operand); });
    if (isa<DropoutOp>(op)) {
      twins[op.getResult(0)] = operands.front();
      continue;
    }
    auto exact = bySignature.find(getSignature(&op, operands));
    Operation *twin = exact != bySignature.end() ? exact->second
                      : tail.contains(&op)       ? nullptr
                                                 : findStandIn(&op);
    if (!twin)
      continue;
    for (auto [result, same] : llvm::zip(op.getResults(), twin->getResults())) {
      twins[result] = same;
      holders.try_emplace(same, result);
    }
  }
}

/// A value that `user`, or the end if that is null, can read, and that equals
/// `wanted` in evaluation.
Value Grafter::realize(Value wanted, Operation *user) {
  IRMapping copies;
  SetVector<Operation *> missing;
  auto need = [&](Value value) {
    Value holder = holders.lookup(value);
    if (!holder || (user && !holder.getDefiningOp()->isBeforeInBlock(user))) {
      missing.insert(value.getDefiningOp());
      return;
    }
    copies.map(value, holder);
    if (twins.contains(holder))
      shared.insert(holder.getDefiningOp());
  };
  need(wanted);
  for (size_t visited = 0; visited < missing.size();)
    llvm::for_each(missing[visited++]->getOperands(), need);

  SmallVector<Operation *> ops = missing.takeVector();
  llvm::sort(ops,
             [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  if (user)
    b.setInsertionPoint(user);
  else
    b.setInsertionPointToEnd(&own);
  for (Operation *op : ops) {
    b.setLoc(op->getLoc());
    Value result = op->getResult(0);
    if (isa<InputOp, ParameterOp>(op))
      copies.map(result, b.standIn(getTensorType(result), {},
                                   "is not read in training"));
    else
      b.clone(*op, copies);
    for (Value each : op->getResults())
      holders.try_emplace(each, copies.lookup(each));
  }
  return copies.lookup(wanted);
}

void Grafter::addModes() {
  for (size_t visited = 0; visited < shared.size(); ++visited) {
    Operation *op = shared[visited];
    Value twin = twins.lookup(op->getResult(0));
    SmallVector<Value> wanted{twin};
    if (!isa<DropoutOp>(op))
      wanted = twin.getDefiningOp()->getOperands();
    for (OpOperand &use : op->getOpOperands()) {
      Value value = wanted[use.getOperandNumber()];
      if (twins.lookup(use.get()) == value) {
        shared.insert(use.get().getDefiningOp());
        continue;
      }
      // Before a dropout, the mode can become a part of the map before that.
      auto dropout = use.get().getDefiningOp<DropoutOp>();
      OpOperand &joint =
          dropout && dropout->hasOneUse() ? dropout.getInputMutable() : use;
      Value evaluated = realize(value, joint.getOwner());
      b.setLoc(joint.get().getLoc());
      joint.set(ModeOp::create(b, joint.get(), evaluated));
    }
  }
}

Value Grafter::run(Value loss, Value evaluationLoss) {
  indexEvaluation(evaluationLoss);
  findTwins(loss);
  for (OutputOp output : other.getOps<OutputOp>())
    b.output(output.getName(), realize(output.getValue(), /*user=*/nullptr));
  if (twins.lookup(loss) == evaluationLoss) {
    shared.insert(loss.getDefiningOp());
  } else {
    Value evaluated = realize(evaluationLoss, /*user=*/nullptr);
    b.setLoc(loss.getLoc());
    loss = ModeOp::create(b, loss, b.reshape(evaluated, shapeOf(loss)));
  }
  addModes();
  return loss;
}

Value oslo::graftEvaluation(RawModel &training, Value trainingLoss,
                            RawModel &evaluation, Value evaluationLoss) {
  return Grafter(training, evaluation).run(trainingLoss, evaluationLoss);
}
