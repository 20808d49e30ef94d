//===- MakeExpertsPass.cpp - Dense MLPs become experts --------------------===//
//
// Every weight and bias of an MLP gets one copy for each expert, and the gates
// of a token sum to 1. So the model starts out computing what it did, as in
// "Sparse Upcycling" (Komatsuzaki et al., 2023).
//
//===----------------------------------------------------------------------===//

#include "dialects/oslo/Experts.h"
#include "dialects/oslo/Members.h"
#include "dialects/oslo/Segment.h"
#include "dialects/oslo/Transposes.h"
#include "passes/experts/Mlps.h"
#include "passes/experts/Passes.h"
#include "passes/experts/Router.h"
#include "passes/finetune/NamePattern.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSet.h"

namespace oslo {
#define GEN_PASS_DEF_MAKEEXPERTSPASS
#include "passes/experts/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

constexpr float kRouterDeviation = 0.02F;
constexpr StringLiteral kLetters =
    "bgrABCDEFGHIJKLMNOPQRSTUVWXYZacdefhijklmnopqstuvwxyz";

static SmallVector<int64_t> join(ArrayRef<int64_t> front,
                                 ArrayRef<int64_t> back) {
  return llvm::to_vector(llvm::concat<const int64_t>(front, back));
}

/// Letters for the dimensions that rows start with, none of them in `text`.
static std::string nameRowDims(StringRef text) {
  std::string free;
  llvm::copy_if(kLetters, std::back_inserter(free),
                [&](char letter) { return !text.contains(letter); });
  return free.substr(0, kRowDims);
}

/// What the names of an MLP's matrices share, up to a separator.
static StringRef getModulePrefix(const Mlp &mlp) {
  StringRef prefix = matchDense(mlp.down)->weight.getName();
  for (Operation *op : mlp.inside)
    if (std::optional<Dense> dense = matchDense(op))
      while (!dense->weight.getName().starts_with(prefix))
        prefix = prefix.drop_back();
  return prefix.take_front(prefix.find_last_of("./") + 1);
}

namespace {
/// The new parameters. MLPs that share weights share these too.
struct Weights {
  int64_t experts = 0;
  llvm::StringSet<> routerNames;
  /// By the dense parameter, and by that of the last product.
  DenseMap<Operation *, Value> stacks, routers;
};

class Converter {
public:
  Converter(const Mlp &mlp, Weights &weights)
      : mlp(mlp), weights(weights), b(mlp.down), prefix(getModulePrefix(mlp)) {}

  void run(int64_t k);

private:
  Value getStack(ParameterOp dense);
  Value getRouter(RankedTensorType input);
  Value mergeTokens(Value value);
  Value splitTokens(Value value);
  Value buildProduct(Operation *op, Value input);
  Value buildVector(Value dense, Value scales);
  Value buildMap(MapOp map);
  Value buildDropout(DropoutOp dropout);
  Value build(Operation *op);

  const Mlp &mlp;
  Weights &weights;
  TensorBuilder b;
  StringRef prefix;
  std::optional<Routing> routing;
  /// The rows of each value of the MLP, and rows that hold 1.
  DenseMap<Value, Value> rows;
  Value ones;
};
} // namespace

Value Converter::getStack(ParameterOp dense) {
  Value &known = weights.stacks[dense];
  if (known)
    return known;
  StringRef rest = dense.getName();
  StringRef front = rest.consume_front(prefix) ? prefix : "";
  auto stack = cast<ParameterOp>(b.clone(*dense));
  stack.removeAliasesAttr();
  stack.getResult().setType(
      dense.getType().clone(join(weights.experts, dense.getType().getShape())));
  if (std::optional<ArrayRef<int64_t>> stored = dense.getStored())
    stack.setStored(ArrayRef<int64_t>(join(weights.experts, *stored)));
  stack.setName((front + kEachExpert + "." + rest).str());
  numberMembers(stack);
  stack->setAttr(kOriginsAttr, b.getStrArrayAttr(getAllNames(dense)));
  return known = stack;
}

Value Converter::getRouter(RankedTensorType input) {
  ParameterOp last = matchDense(mlp.down)->weight;
  Value &known = weights.routers[last];
  if (known)
    return known;
  std::string name = (prefix + "router.weight").str();
  if (!weights.routerNames.insert(name).second)
    name = (last.getName() + ".router").str();
  auto router = ParameterOp::create(
      b, input.clone(join(weights.experts, input.getShape().drop_front(2))),
      b.getStringAttr(name), b.getF32FloatAttr(0),
      b.getF32FloatAttr(kRouterDeviation), /*stored=*/nullptr,
      /*aliases=*/nullptr, /*layout=*/nullptr);
  router->setAttr(kOriginsAttr, b.getArrayAttr({}));
  return known = router;
}

static Value putTokensFirst(TensorBuilder &b, const Mlp &mlp) {
  if (llvm::is_sorted(mlp.order))
    return mlp.input;
  std::string before = Indices::ofRank(std::ssize(mlp.order)), after;
  for (int64_t dim : mlp.order)
    after += before[dim];
  return b.map(Indices::join(StringRef(before), after), mlp.input,
               [](ScalarBuilder &s) { return s[0]; });
}

/// Gives [batch, tokens, features...].
Value Converter::mergeTokens(Value value) {
  value = moveDimension(b, value, mlp.sampleDim, 0);
  ArrayRef<int64_t> shape = getTensorType(value).getShape();
  int64_t tokens = llvm::product_of(shape.slice(1, mlp.tokenDims - 1));
  return b.reshape(value,
                   join({shape[0], tokens}, shape.drop_front(mlp.tokenDims)));
}

Value Converter::splitTokens(Value value) {
  SmallVector<int64_t> shape(ContractOp(mlp.down).getType().getShape());
  std::rotate(shape.begin(), shape.begin() + mlp.sampleDim,
              shape.begin() + mlp.sampleDim + 1);
  return moveDimension(b, b.reshape(value, shape), 0, mlp.sampleDim);
}

Value Converter::buildProduct(Operation *op, Value input) {
  Dense dense = *matchDense(op);
  std::string lead = nameRowDims(dense.matrix);
  return b.convert(
      routing->contract(
          Indices::join({lead + dense.in.str(), lead[1] + dense.matrix.str()},
                        lead + dense.out.str()),
          input, getStack(dense.weight)),
      getElementTypeOrSelf(op->getResult(0)));
}

/// In each row, its expert's copy of `dense` times its entry of `scales`.
Value Converter::buildVector(Value dense, Value scales) {
  std::string own = Indices::ofRank(getTensorType(dense).getRank());
  std::string lead = nameRowDims(own);
  return routing->contract(Indices::join({lead, lead[1] + own}, lead + own),
                           b.convert(scales, getElementTypeOrSelf(dense)),
                           getStack(dense.getDefiningOp<ParameterOp>()));
}

Value Converter::buildMap(MapOp map) {
  Indices indices = map.getParsedIndices();
  std::string lead = nameRowDims(map.getIndices());
  SmallVector<std::string> terms;
  SmallVector<Value> operands;
  for (auto [operand, term] : llvm::zip(map.getInputs(), indices.operands)) {
    Value known = rows.lookup(operand);
    operands.push_back(known ? known : buildVector(operand, ones));
    terms.push_back(lead + term.drop_front(known ? mlp.tokenDims : 0).str());
  }
  auto copy = cast<MapOp>(b.clone(*map));
  copy->setOperands(operands);
  copy.setIndices(
      Indices::join(llvm::to_vector_of<StringRef>(terms),
                    lead + indices.result.drop_front(mlp.tokenDims).str()));
  return copy;
}

/// Rows have no global index, so a token's mask goes with it to its experts.
Value Converter::buildDropout(DropoutOp dropout) {
  Operation *mask = b.clone(*dropout);
  TensorBuilder before(mask);
  mask->setOperand(0, before.splat(dropout.getType(), 1));
  mask->setDiscardableAttrs(b.getDictionaryAttr({}));
  double scale = 1 / (1 - dropout.getRate().convertToDouble());
  return b.map({rows.at(dropout.getInput()),
                routing->dispatch(mergeTokens(mask->getResult(0)))},
               [&](ScalarBuilder &s) {
                 return (s.f32(0) < s[1]).selectOrZero(s[0] * scale);
               });
}

Value Converter::build(Operation *op) {
  if (isa<ContractOp>(op))
    return buildProduct(op, rows.at(mlp.input));
  if (auto dropout = dyn_cast<DropoutOp>(op))
    return buildDropout(dropout);

  Value result;
  if (auto map = dyn_cast<MapOp>(op)) {
    result = buildMap(map);
  } else {
    Operation *copy = b.clone(*op);
    copy->setOperand(0, rows.at(op->getOperand(0)));
    if (auto slice = dyn_cast<SliceOp>(copy))
      slice.setDim(slice.getDim() - int64_t(mlp.tokenDims) + kRowDims);
    result = copy->getResult(0);
  }
  RankedTensorType type = getTensorType(result);
  result.setType(type.clone(join(getTensorType(ones).getShape(),
                                 type.getShape().drop_front(mlp.tokenDims))));
  return result;
}

void Converter::run(int64_t k) {
  ContractOp down = mlp.down;
  Dense last = *matchDense(down);
  Value input = mergeTokens(putTokensFirst(b, mlp));
  std::string features = Indices::ofRank(getTensorType(input).getRank() - 2);
  std::string lead = nameRowDims(features), tokens = lead.substr(0, 2);
  Value logits =
      b.contract(Indices::join({tokens + features, lead[2] + features}, lead),
                 input, getRouter(getTensorType(input)), b.getF32Type());
  Choices choices = chooseExperts(b, logits, k, /*renormalize=*/true);
  routing.emplace(b, choices.experts, weights.experts);
  Value gates = routing->dispatchEach(choices.gates);
  ones = routing->dispatchEach(b.splat(getTensorType(choices.gates), 1));
  rows[mlp.input] = routing->dispatch(input);

  auto handOn = [](Operation *from, Value to) {
    to.getDefiningOp()->setDiscardableAttrs(
        from->getDiscardableAttrDictionary());
    return to;
  };
  for (Operation *op : mlp.inside) {
    b.setLoc(op->getLoc());
    Value built = handOn(op, build(op));
    rows[op->getResult(0)] = built;
  }
  b.setLoc(down.getLoc());
  Value result = buildProduct(down, applyGates(b, rows.at(last.input), gates));
  if (mlp.bias) {
    auto map = cast<MapOp>(mlp.bias->getOwner());
    Indices indices = map.getParsedIndices();
    indices.operands[mlp.bias->getOperandNumber()] =
        indices.operands[down->use_begin()->getOperandNumber()];
    map.setIndices(Indices::join(indices.operands, indices.result));
    mlp.bias->set(
        splitTokens(routing->combine(buildVector(mlp.bias->get(), gates))));
  }
  down.replaceAllUsesWith(handOn(down, splitTokens(routing->combine(result))));
}

namespace {
struct MakeExpertsPass : oslo::impl::MakeExpertsPassBase<MakeExpertsPass> {
  using Base::Base;

  LogicalResult run(ModelOp model);
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model) || failed(run(*model)))
      signalPassFailure();
  }
};
} // namespace

LogicalResult MakeExpertsPass::run(ModelOp model) {
  auto refuse = [&] { return emitError(UnknownLoc::get(&getContext())); };
  if (experts < 2 || experts > kMaxExperts)
    return refuse() << "--experts is " << int64_t(experts)
                    << ", wanted from 2 to " << kMaxExperts;
  if (topK < 1 || topK > experts)
    return refuse() << "--top-k is " << int64_t(topK) << ", wanted from 1 to "
                    << "the number of experts, which is " << int64_t(experts);
  if (!model.getOps<RouteOp>().empty())
    return refuse() << "the model has experts already; drop --experts";
  SmallVector<Mlp, 0> mlps = findMlps(model);
  if (mlps.empty())
    return refuse() << "--experts found no MLP in the model: two products with "
                       "weights, and between them only an activation, biases "
                       "and dropout";

  // An MLP may read the result of the one before it, which is replaced.
  Weights weights;
  weights.experts = experts;
  for (Mlp &mlp : mlps) {
    mlp.input = matchDense(*llvm::find_if(mlp.inside, matchDense))->input;
    Converter(mlp, weights).run(topK);
  }
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(*model.getBody())))
    if (isOpTriviallyDead(&op) ||
        (op.use_empty() && weights.stacks.contains(&op)))
      op.erase();
  return success();
}
