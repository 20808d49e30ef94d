//===- Ops.h - The rows of the table, by kind of op -------------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_TORCH_OPS_H
#define OSLO_TOOLS_IMPORT_TORCH_OPS_H

#include "tools/import/torch/Table.h"

namespace oslo::torch {

// Each is in the file of its name, and the interpreter calls it.
void addActivationOps(Table &table);
void addCreationOps(Table &table);
void addElementwiseOps(Table &table);
void addFourierOps(Table &table);
void addIndexingOps(Table &table);
void addLossOps(Table &table);
void addNormOps(Table &table);
void addPatchOps(Table &table);
void addProductOps(Table &table);
void addRandomOps(Table &table);
void addRecurrentOps(Table &table);
void addReductionOps(Table &table);
void addShapeOps(Table &table);
void addSpatialOps(Table &table);
void addViewOps(Table &table);

} // namespace oslo::torch

#endif // OSLO_TOOLS_IMPORT_TORCH_OPS_H
