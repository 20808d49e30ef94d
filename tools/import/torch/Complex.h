//===- Complex.h - Ops that take or give complex numbers --------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_TORCH_COMPLEX_H
#define OSLO_TOOLS_IMPORT_TORCH_COMPLEX_H

#include "tools/import/torch/Table.h"

namespace oslo::torch {

/// For a call that takes or gives a complex tensor. `row` may be null.
Results translateComplex(Call &call, const Table::Row *row);
Aliasing getComplexAliasing(const Call &call, const Table::Row *row);

/// The transforms of `torch.fft`, and the ops that they decompose to.
bool isFourier(const Call &call);
Results translateFourier(Call &call);

} // namespace oslo::torch

#endif // OSLO_TOOLS_IMPORT_TORCH_COMPLEX_H
