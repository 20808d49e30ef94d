//===- Graft.h - One graph for training and evaluation ----------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_GRAFT_H
#define OSLO_TOOLS_IMPORT_GRAFT_H

#include "tools/import/RawModel.h"

namespace oslo {

/// Makes `training` compute in evaluation what `evaluation` does, and gives it
/// that one's outputs. The two share what they compute alike, and an
/// `oslo.mode` joins them wherever they have differed. Gives the loss of both.
mlir::Value graftEvaluation(RawModel &training, mlir::Value trainingLoss,
                            RawModel &evaluation, mlir::Value evaluationLoss);

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_GRAFT_H
