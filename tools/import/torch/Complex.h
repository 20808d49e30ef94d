//===- Complex.h - Complex tensors, as pairs of floats ----------*- C++ -*-===//
//
// A complex tensor has one more dimension, of its real and imaginary parts.
// That covers rotary embeddings that are written with complex products.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_TOOLS_IMPORT_TORCH_COMPLEX_H
#define OSLO_TOOLS_IMPORT_TORCH_COMPLEX_H

#include "tools/import/torch/Table.h"

namespace oslo::torch {

/// For a call that takes or gives a complex tensor. `row` may be null.
Results translateComplex(Call &call, const Table::Row *row);

} // namespace oslo::torch

#endif // OSLO_TOOLS_IMPORT_TORCH_COMPLEX_H
