//===- Effects.cpp - What an op reads and writes --------------------------===//

#include "passes/check/Effects.h"

using namespace mlir;
using namespace oslo;

Effects oslo::getEffects(Operation *op) {
  SmallVector<MemoryEffects::EffectInstance> declared;
  if (auto withEffects = dyn_cast<MemoryEffectOpInterface>(op))
    withEffects.getEffects(declared);
  Effects effects;
  for (const MemoryEffects::EffectInstance &effect : declared) {
    bool isWrite = isa<MemoryEffects::Write>(effect.getEffect());
    (isWrite ? effects.writes : effects.reads)
        .push_back(effect.getEffectValue<OpOperand *>());
  }
  if (auto matmul = dyn_cast<exec::MatmulOp>(op);
      matmul && matmul.getAccumulate())
    effects.reads.push_back(&matmul.getCMutable());
  if (auto convolution = dyn_cast<exec::ConvolutionOp>(op);
      convolution && convolution.getAccumulate())
    effects.reads.push_back(&convolution.getDestinationMutable());
  if (auto mean = dyn_cast<exec::MeanOp>(op))
    effects.reads.append({&mean.getSumMutable(), &mean.getWeightMutable()});
  return effects;
}

Operation *oslo::getBufferUser(Operation *op) {
  auto await = dyn_cast<exec::AwaitOp>(op);
  return await ? await.getEvent().getDefiningOp() : op;
}
