//===- Trees.h - Names for the leaves of nested arguments -------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_TORCH_TREES_H
#define OSLO_TOOLS_IMPORT_TORCH_TREES_H

#include "tools/import/torch/Schema.h"

namespace oslo::torch {

/// Each takes a program's "graph_module", and gives the path of every leaf,
/// such as "batch.image". The keys of a lone dict stand without its name.
std::vector<std::string> nameInputs(Field module);
std::vector<std::string> nameOutputs(Field module);

} // namespace oslo::torch

#endif // OSLO_TOOLS_IMPORT_TORCH_TREES_H
