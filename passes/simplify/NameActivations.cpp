//===- NameActivations.cpp - Names from the user's modules ----------------===//

#include "dialects/oslo/Names.h"
#include "dialects/oslo/Segment.h"
#include "dialects/oslo/Source.h"
#include "passes/simplify/Dataflow.h"
#include "passes/simplify/Modules.h"
#include "passes/simplify/Origins.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Pass/Pass.h"

namespace oslo {
#define GEN_PASS_DEF_NAMEACTIVATIONSPASS
#include "passes/simplify/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

namespace {
class Namer {
public:
  explicit Namer(ModelOp model);
  void run();

private:
  bool isActivation(Operation *op) const {
    return forward.contains(op) && op->getNumResults() > 0 &&
           origins.hasParameter(op->getResult(0)) &&
           origins.hasInput(op->getResult(0));
  }
  SmallVector<Operation *> listActivations();
  Operation *getSource(Operation *adjustment) const;

  void nameHead(CrossEntropyOp entropy);
  void nameWhole(ArrayRef<Operation *> call, StringRef name);
  void nameOperands(AttentionOp attention, const std::string &prefix);
  void nameEach(ArrayRef<Operation *> call, StringRef module);

  ModelOp model;
  Origins origins;
  /// What the loss depends on, what a step runs, and what a product depends on.
  DenseSet<Operation *> forward, training, layers;
};
} // namespace

Namer::Namer(ModelOp model)
    : model(model), origins(model),
      forward(findOpsOfMode(model, /*isTraining=*/true, llvm::IsaPred<LossOp>)),
      training(findTrainingOps(model)),
      layers(findAncestors(model, multipliesMatrices)) {}

SmallVector<Operation *> Namer::listActivations() {
  return llvm::filter_to_vector(
      llvm::make_pointer_range(*model.getBody()),
      [&](Operation *op) { return isActivation(op); });
}

/// The first name that an op gets is the one that stays.
static void label(Operation *op, StringRef key, const Twine &name) {
  if (!getActivationName(op))
    op->setAttr(key, StringAttr::get(op->getContext(), name));
}

static bool isNonlinear(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  return map && llvm::any_of(*map.getBody(), [](Operation &scalar) {
           return isa<math::MathDialect>(scalar.getDialect()) ||
                  isa<arith::MaximumFOp, arith::MaxNumFOp, arith::CmpFOp>(
                      scalar);
         });
}

/// The op of which `adjustment` is another form: a view, or with a bias. Null
/// if there is none.
Operation *Namer::getSource(Operation *adjustment) const {
  if (!isa<MapOp, ReshapeOp>(adjustment) || isNonlinear(adjustment))
    return nullptr;
  auto sources =
      llvm::filter_to_vector(adjustment->getOperands(), [&](Value operand) {
        return origins.hasInput(operand);
      });
  if (sources.size() != 1 || !getOnlyUse(sources.front(), training) ||
      !isActivation(sources.front().getDefiningOp()))
    return nullptr;
  return sources.front().getDefiningOp();
}

void Namer::nameHead(CrossEntropyOp entropy) {
  label(entropy, kNameAttr, "head.loss");
  Operation *op = entropy.getLogits().getDefiningOp();
  if (!isActivation(op))
    return;
  label(op, kNameAttr, "head.logits");
  while (!multipliesMatrices(op) && (op = getSource(op)))
    label(op, kPartOfAttr, "head.logits");
}

static int64_t getSize(Operation *op) {
  return getTensorType(op->getResult(0)).getNumElements();
}

/// A call of a module that does one thing gives one activation.
void Namer::nameWhole(ArrayRef<Operation *> call, StringRef name) {
  int64_t size = getSize(call.back());
  // The result of a norm may have become a part of the next module's map.
  bool hasResult =
      isa<MeanOp>(call.back()) || llvm::none_of(call, llvm::IsaPred<MeanOp>) ||
      size == getSize(*std::ranges::max_element(call, {}, getSize));
  std::string statistics = name.str() + ".statistics";
  StringRef key = kNameAttr;
  for (Operation *op : llvm::reverse(call)) {
    if (hasResult && getSize(op) >= size)
      label(op, std::exchange(key, kPartOfAttr), name);
    else
      label(op, getSize(op) <= size ? kNameAttr : kPartOfAttr, statistics);
  }
}

void Namer::nameOperands(AttentionOp attention, const std::string &prefix) {
  if (Value keys = attention.getRowKeys())
    label(keys.getDefiningOp(), kNameAttr, prefix + "dropout_keys");
  for (auto [operand, role] : llvm::zip(attention.getOperands(),
                                        std::array{"query", "key", "value"})) {
    StringRef key = kNameAttr;
    SmallVector<Operation *> pending{operand.getDefiningOp()};
    while (!pending.empty()) {
      Operation *op = pending.pop_back_val();
      if (!isActivation(op) || multipliesMatrices(op) ||
          getActivationName(op) ||
          Source(op).module != Source(attention).module)
        continue;
      label(op, std::exchange(key, kPartOfAttr), prefix + role);
      for (Value source : op->getOperands())
        pending.push_back(source.getDefiningOp());
    }
  }
}

/// Empty for an op that is not worth a name, such as a residual sum.
static StringRef getKind(Operation *op) {
  if (isa<AttentionOp>(op))
    return "context";
  if (isa<ContractOp>(op))
    return "product";
  if (isa<ConvolutionOp, NormOp, SoftmaxOp, PoolOp, GatherOp, ScatterOp,
          ConcatOp>(op))
    return op->getName().stripDialect();
  return isNonlinear(op) ? "activation" : "";
}

/// A function with no scope for each layer gives one long call. For each op of
/// the longest stretch that repeats, this gives its like in the layer before.
static DenseMap<Operation *, Operation *>
findRepeats(ArrayRef<Operation *> ops) {
  constexpr size_t kMaxPeriod = 256;
  auto kinds = llvm::map_to_vector(ops, getKind);
  size_t bestPeriod = 0, bestLength = 0, bestEnd = 0;
  for (size_t period = 2; period <= kMaxPeriod; ++period) {
    for (size_t at = period, length = 0; at < ops.size(); ++at) {
      bool repeats = kinds[at] == kinds[at - period] &&
                     ops[at]->getResult(0).getType() ==
                         ops[at - period]->getResult(0).getType();
      length = repeats ? length + 1 : 0;
      if (length >= period && length > bestLength &&
          !llvm::all_equal(ArrayRef(kinds).slice(at - period, period)))
        std::tie(bestPeriod, bestLength, bestEnd) =
            std::tuple(period, length, at + 1);
    }
  }
  DenseMap<Operation *, Operation *> likes;
  for (size_t at : llvm::seq(bestEnd - bestLength, bestEnd))
    likes[ops[at]] = ops[at - bestPeriod];
  return likes;
}

/// The ops that a module runs itself, beside those of its submodules.
void Namer::nameEach(ArrayRef<Operation *> call, StringRef module) {
  std::string prefix = module.empty() ? "" : module.str() + ".";
  for (Operation *op : call)
    if (auto attention = dyn_cast<AttentionOp>(op))
      nameOperands(attention, prefix);

  auto isNumbered = [&](Operation *op) {
    return !getKind(op).empty() && layers.contains(op);
  };
  DenseMap<Operation *, Operation *> likes =
      findRepeats(llvm::filter_to_vector(call, isNumbered));
  DenseMap<Operation *, int> numbers;
  llvm::StringMap<int> counts;
  DenseSet<Operation *> named;
  for (Operation *op : call) {
    if (getActivationName(op))
      continue;
    if (Operation *source = getSource(op); named.erase(source)) {
      Attribute name = source->removeAttr(kNameAttr);
      source->setAttr(kPartOfAttr, name);
      op->setAttr(kNameAttr, name);
      named.insert(op);
      continue;
    }
    StringRef kind = getKind(op);
    if (!isNumbered(op))
      continue;
    named.insert(op);
    int number = numbers.lookup(likes.lookup(op));
    numbers[op] = number = number ? number : ++counts[kind];
    label(op, kNameAttr,
          prefix + kind + (number > 1 ? std::to_string(number) : ""));
  }
}

void Namer::run() {
  SmallVector<Operation *> all = listActivations();
  Modules modules(all);
  // The last op of those that a rewrite made of one has its result.
  for (Operation *op : all) {
    Source source(op);
    auto isLike = [&](Operation *user) {
      return user->getLoc() == op->getLoc();
    };
    if (!source.givenName.empty())
      label(op, llvm::any_of(op->getUsers(), isLike) ? kPartOfAttr : kNameAttr,
            source.givenName);
  }
  for (CrossEntropyOp entropy : model.getOps<CrossEntropyOp>())
    if (isActivation(entropy))
      nameHead(entropy);

  for (ArrayRef<Operation *> rest = all; !rest.empty();) {
    StringRef path = Source(rest.front()).module;
    ArrayRef<Operation *> call = rest.take_while(
        [&](Operation *op) { return Source(op).module == path; });
    rest = rest.drop_front(call.size());
    std::string name = modules.getName(path);
    if (modules.isLeaf(path) && !name.empty() &&
        llvm::count_if(call, multipliesMatrices) <= 1 &&
        llvm::none_of(call, llvm::IsaPred<AttentionOp>))
      nameWhole(call, name);
    else
      nameEach(call, name);
  }
  model->setAttr(kDerivedNamesAttr, UnitAttr::get(model.getContext()));
}

namespace {
struct NameActivationsPass
    : oslo::impl::NameActivationsPassBase<NameActivationsPass> {
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model))
      return signalPassFailure();
    Namer(*model).run();
  }
};
} // namespace
