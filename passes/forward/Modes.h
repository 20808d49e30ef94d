//===- Modes.h - What one program keeps of a model --------------*- C++ -*-===//
//
// A model is one graph for training, evaluation and prediction. These functions
// reduce it, before it is segmented, to what one of them runs.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_FORWARD_MODES_H
#define OSLO_PASSES_FORWARD_MODES_H

#include "dialects/oslo/ForwardOnly.h"
#include "dialects/oslo/OsloOps.h"

namespace oslo {

/// Takes the training operand of each `oslo.mode`, and erases the outputs and
/// the metrics. What only they needed is left dead.
void keepTraining(ModelOp model);

/// Why `model` has no forward-only form for `entry`, and the way out; or empty.
std::string findObstacle(ModelOp model, EntryPoint entry);

/// Makes `model` forward-only: with no dropout and no updates, and with just
/// its outputs, or its loss and metrics. Dead ops go, but parameters stay.
void keepForward(ModelOp model, EntryPoint entry);

} // namespace oslo

#endif // OSLO_PASSES_FORWARD_MODES_H
