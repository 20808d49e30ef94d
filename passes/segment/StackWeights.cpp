//===- StackWeights.cpp - One product for like weights of one tensor ------===//
//
// The gate and up projections of a gated layer, or attention's keys and values,
// then take one product in each of the three passes. The gradient of their
// input is summed inside its product.
//
//===----------------------------------------------------------------------===//

#include "dialects/oslo/Members.h"
#include "dialects/oslo/Names.h"
#include "dialects/oslo/Segment.h"
#include "dialects/oslo/Tables.h"
#include "dialects/oslo/TensorBuilder.h"
#include "passes/Passes.h"

#include "llvm/ADT/StringExtras.h"

namespace oslo {
#define GEN_PASS_DEF_STACKWEIGHTSPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

constexpr StringLiteral kLetters = "abcdefghijklmnopqrstuvwxyz";

static ParameterOp getWeight(ContractOp product) {
  return product.getRhs().getDefiningOp<ParameterOp>();
}

/// The indices that `product` takes from its weight.
static StringRef getFeatures(ContractOp product) {
  Indices indices = product.getParsedIndices();
  return indices.result.ltrim(indices.operands[0]);
}

/// A stack of [out, in] matrices is again such a matrix.
static bool isStackable(ContractOp product) {
  ParameterOp weight = getWeight(product);
  if (!weight || !weight->hasOneUse() || weight->hasAttr(kMembersAttr) ||
      getTableValues(weight) || product->use_empty())
    return false;
  Indices indices = product.getParsedIndices();
  StringRef term = indices.operands[1], features = getFeatures(product);
  return !features.empty() &&
         features.find_first_of(indices.operands[0]) == StringRef::npos &&
         term.consume_front(features) && !term.empty() &&
         term.find_first_of(indices.result) == StringRef::npos &&
         kLetters.find_first_not_of(product.getIndices()) != StringRef::npos;
}

static bool areAlike(ContractOp a, ContractOp b) {
  auto describe = [](ContractOp product) {
    ParameterOp weight = getWeight(product);
    return std::tuple(
        product.getIndicesAttr(), product.getType(), weight.getType(),
        weight.getMeanAttr(), weight.getDeviationAttr(), weight.getStoredAttr(),
        weight.getRole(), weight.getInteger(), weight.getComplex());
  };
  return describe(a) == describe(b);
}

static SmallVector<int64_t> prepend(size_t extent, ArrayRef<int64_t> shape) {
  SmallVector<int64_t> longer{int64_t(extent)};
  llvm::append_range(longer, shape);
  return longer;
}

static Value stackWeights(TensorBuilder &b, ArrayRef<ContractOp> products) {
  SmallVector<StringRef> names;
  SmallVector<Attribute> members;
  for (ContractOp product : products) {
    ParameterOp weight = getWeight(product);
    SmallVector<Attribute> known{weight.getNameAttr()};
    if (ArrayAttr aliases = weight.getAliasesAttr())
      llvm::append_range(known, aliases);
    members.push_back(b.getArrayAttr(known));
    names.push_back(weight.getName());
  }
  ParameterOp first = getWeight(products.front());
  auto stack = cast<ParameterOp>(b.clone(*first));
  stack.setName(llvm::join(names, "+"));
  stack.removeAliasesAttr();
  stack->setAttr(kMembersAttr, b.getArrayAttr(members));
  if (std::optional<ArrayRef<int64_t>> stored = first.getStored())
    stack.setStored(ArrayRef<int64_t>(prepend(names.size(), *stored)));
  RankedTensorType type = first.getType();
  stack.getResult().setType(type.clone(prepend(names.size(), type.getShape())));
  return stack;
}

/// "mlp.gate" and "mlp.up" make "mlp.gate_up".
static void nameStack(Operation *stack, ArrayRef<ContractOp> products) {
  std::string joined;
  for (ContractOp product : products) {
    StringAttr name = getActivationName(product);
    if (!name)
      return;
    StringRef text = name.getValue();
    joined += joined.empty() ? text.str()
                             : "_" + text.substr(text.rfind('.') + 1).str();
  }
  stack->setAttr(kNameAttr, StringAttr::get(stack->getContext(), joined));
}

static void stackProducts(ArrayRef<ContractOp> products) {
  ContractOp first = products.front();
  TensorBuilder b(first);
  Indices indices = first.getParsedIndices();
  StringRef features = getFeatures(first);
  StringRef tokens = indices.result.drop_back(features.size());
  char member = kLetters[kLetters.find_first_not_of(first.getIndices())];
  std::string text =
      (indices.operands[0] + "," + Twine(member) + indices.operands[1] + "->" +
       tokens + Twine(member) + features)
          .str();
  Value all = b.contract(text, first.getLhs(), stackWeights(b, products),
                         first.getType().getElementType());
  nameStack(all.getDefiningOp(), products);

  for (auto [position, each] : llvm::enumerate(products)) {
    ContractOp product = each;
    ParameterOp weight = getWeight(product);
    TensorBuilder inPlace(product);
    Value own = inPlace.slice(all, int64_t(tokens.size()), int64_t(position),
                              /*extent=*/1);
    Value view = inPlace.reshape(own, product.getType().getShape());
    view.getDefiningOp()->setDiscardableAttrs(
        product->getDiscardableAttrDictionary());
    if (StringAttr name = getActivationName(product))
      own.getDefiningOp()->setAttr(kPartOfAttr, name);
    product.replaceAllUsesWith(view);
    product.erase();
    weight.erase();
  }
}

/// Only products with no other work between them are stacked, so that no
/// result is made long before its use.
static SmallVector<SmallVector<ContractOp>> findStacks(ModelOp model) {
  SmallVector<SmallVector<ContractOp>> stacks;
  size_t firstOpen = 0;
  Value input;
  for (ContractOp product : model.getOps<ContractOp>()) {
    if (std::exchange(input, product.getLhs()) != product.getLhs())
      firstOpen = stacks.size();
    if (!isStackable(product))
      continue;
    auto *found =
        llvm::find_if(llvm::drop_begin(stacks, firstOpen), [&](auto &stack) {
          return areAlike(stack.front(), product);
        });
    (found == stacks.end() ? stacks.emplace_back() : *found).push_back(product);
  }
  return stacks;
}

namespace {
struct StackWeightsPass : oslo::impl::StackWeightsPassBase<StackWeightsPass> {
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model))
      return signalPassFailure();
    for (ArrayRef<ContractOp> products : findStacks(*model))
      if (products.size() > 1)
        stackProducts(products);
  }
};
} // namespace
