//===- Router.cpp - From scores to choices of experts ---------------------===//

#include "passes/experts/Router.h"

#include "dialects/oslo/Experts.h"
#include "dialects/oslo/Members.h"
#include "dialects/oslo/Names.h"
#include "passes/finetune/NamePattern.h"

using namespace mlir;
using namespace oslo;

void oslo::numberMembers(ParameterOp stack) {
  Builder b(stack);
  SmallVector<Attribute> members;
  for (int64_t member : llvm::seq(stack.getType().getDimSize(0))) {
    SmallVector<Attribute> names;
    for (StringRef name : getAllNames(stack)) {
      auto [front, back] = name.split(kEachExpert);
      names.push_back(b.getStringAttr(front + kEachExpert.drop_back() +
                                      Twine(member) + back));
    }
    members.push_back(b.getArrayAttr(names));
  }
  stack.removeAliasesAttr();
  stack->setAttr(kMembersAttr, b.getArrayAttr(members));
}

Choices oslo::chooseExperts(TensorBuilder &b, Value logits, int64_t k,
                            bool renormalize) {
  Value wide = b.convert(logits, b.getF32Type());
  RankedTensorType type = getTensorType(wide);
  Value probabilities = SoftmaxOp::create(b, type, wide);
  nameActivation(probabilities, "mlp.router", logits);
  Value experts = TopKOp::create(
      b, withExtent(type, /*dim=*/2, k).clone(b.getI32Type()), probabilities);
  Value gates = b.gather(probabilities, experts, /*dim=*/2, /*frozen=*/{},
                         /*batch=*/2);
  if (renormalize)
    gates = b.map("bsk,bs->bsk",
                  {gates, b.reduce(Reduction::Sum, "bsk->bs", gates)},
                  [](ScalarBuilder &s) { return s[0] / s[1]; });
  return {experts, gates};
}

Value oslo::applyGates(TensorBuilder &b, Value rows, Value gates) {
  std::string text = Indices::ofRank(getTensorType(rows).getRank());
  StringRef all = text;
  return b.map(Indices::join({all, all.take_front(kRowDims)}, all),
               {rows, gates}, [](ScalarBuilder &s) { return s[0] * s[1]; });
}

Value oslo::countChoices(TensorBuilder &b, Value choices, int64_t experts,
                         Value mask) {
  RankedTensorType type = getTensorType(choices).clone(b.getF32Type());
  Value ones =
      mask ? b.map("bs->bsk", mask, type, [](ScalarBuilder &s) { return s[0]; })
           : b.splat(type, 1);
  return b.scatter(Reduction::Sum, ones, choices, experts, /*dim=*/1,
                   /*batch=*/1);
}

Value oslo::getWishes(RouteOp route) {
  auto limit = route.getChoices().getDefiningOp<DropOverflowOp>();
  return limit ? limit.getChoices() : route.getChoices();
}
