//===- Trained.h - How much of a model trains -------------------*- C++ -*-===//

#ifndef OSLO_PASSES_FINETUNE_TRAINED_H
#define OSLO_PASSES_FINETUNE_TRAINED_H

#include "dialects/oslo/OsloOps.h"

namespace oslo {

inline int64_t countTrainedElements(ModelOp model) {
  int64_t elements = 0;
  for (ParameterOp parameter : model.getOps<ParameterOp>())
    if (parameter.isTrained())
      elements += parameter.getType().getNumElements();
  return elements;
}

} // namespace oslo

#endif // OSLO_PASSES_FINETUNE_TRAINED_H
