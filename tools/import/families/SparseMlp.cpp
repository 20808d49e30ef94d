//===- SparseMlp.cpp - The experts of Mixtral and Qwen --------------------===//

#include "tools/import/families/SparseMlp.h"

#include "dialects/oslo/Experts.h"
#include "passes/experts/Router.h"

using namespace mlir;
using namespace oslo;

void SparseMlp::readQwen(Config &config) {
  bool isSecond = family == Family::Qwen2;
  if (!isSecond)
    config.addAlias("num_local_experts", "num_experts");
  experts = config.getInteger("num_experts", 0, kMaxExperts)
                .value_or(isSecond ? 60 : 128);
  chosen = config.getSize("num_experts_per_tok", isSecond ? 4 : 8);
  inner = config.getSize("moe_intermediate_size", isSecond ? 1408 : 768);
  if (isSecond)
    sharedInner = config.getSize("shared_expert_intermediate_size", 5632);
  stride = config.getSize("decoder_sparse_step", 1);
  denseLayers = config.getIntegers("mlp_only_layers");
  renormalizes = config.getFlag("norm_topk_prob", false);
}

SparseMlp::SparseMlp(Config &config, Family family, int64_t inner,
                     Activation activation, double deviation)
    : family(family), inner(inner), activation(activation),
      deviation(deviation) {
  if (family == Family::Mixtral) {
    config.addAlias("num_experts", "num_local_experts");
    experts =
        config.getInteger("num_local_experts", 1, kMaxExperts).value_or(8);
    chosen = config.getSize("num_experts_per_tok", 2);
    jitter = config.getFraction("router_jitter_noise", 0);
  } else {
    readQwen(config);
  }
  if (experts > 0 && chosen > experts)
    config.refuse("num_experts_per_tok",
                  "there are only " + Twine(experts) + " experts");

  constexpr StringLiteral kCoefficient = "router_aux_loss_coef";
  if (config.isTruthy(kCoefficient) || !config.contains(kCoefficient))
    balance = config.getPositive(kCoefficient, 0.001);
  if (!config.getFlag("output_router_logits", false))
    balance = 0;
}

bool SparseMlp::isUsedIn(int64_t layer) const {
  return experts > 0 && (layer + 1) % stride == 0 &&
         !llvm::is_contained(denseLayers, layer);
}

Value SparseMlp::build(LanguageModelBuilder &b, const std::string &path,
                       Value input) const {
  bool isMixtral = family == Family::Mixtral;
  std::string block = path + (isMixtral ? ".block_sparse_moe." : ".mlp.");
  int64_t width = getTensorType(input).getShape().back();
  input = b.jitter(input, jitter);
  Value router = b.addWeight(block + "gate", {{experts}, {width}}, deviation);
  Choices choices =
      chooseExperts(b, b.contract("bsd,ed->bse", input, router, b.getF32Type()),
                    chosen, renormalizes);

  Routing routing(b, choices.experts, experts);
  Value gates = routing.dispatchEach(choices.gates);
  Value rows = routing.dispatch(input);
  auto project = [&](StringRef name, Value from, int64_t extent) {
    Value stack = b.addWeight(
        block + kEachExpert + "." + name,
        {{experts}, {extent}, {getTensorType(from).getShape().back()}},
        deviation);
    numberMembers(stack.getDefiningOp<ParameterOp>());
    return routing.contract("bgri,goi->bgro", from, stack);
  };
  Value gate = project(isMixtral ? "w1" : "gate_proj", rows, inner);
  Value up = project(isMixtral ? "w3" : "up_proj", rows, inner);
  Value gated =
      b.map("bgrf,bgrf,bgr->bgrf", {gate, up, gates},
            [&](ScalarBuilder &s) { return activation(s[0]) * s[1] * s[2]; });
  Value down = project(isMixtral ? "w2" : "down_proj", gated, width);
  b.name("mlp.dispatched", gates, rows);
  b.name("mlp.gate", rows, gate);
  b.name("mlp.up", rows, up);
  b.name("mlp.activation", up, gated);
  return b.name("mlp.down", gated, routing.combine(down));
}

void SparseMlp::addLoss(ModelOp model) const {
  if (balance == 0 || model.getOps<RouteOp>().empty())
    return;
  [[maybe_unused]] LogicalResult added = addBalanceLoss(model, balance);
  assert(succeeded(added) && "all layers route alike");
}
