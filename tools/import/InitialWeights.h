//===- InitialWeights.h - How a parameter starts, by its use ----*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_INITIALWEIGHTS_H
#define OSLO_TOOLS_IMPORT_INITIALWEIGHTS_H

#include "dialects/oslo/OsloOps.h"

namespace oslo {

struct Distribution {
  double mean = 0, deviation = 0;
};

/// A traced graph does not say how its weights were drawn. Those of a product
/// get the variance that PyTorch gives them, a scale starts at 1, a bias at 0,
/// and the rest, such as embeddings, small.
Distribution chooseDistribution(ParameterOp parameter);

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_INITIALWEIGHTS_H
