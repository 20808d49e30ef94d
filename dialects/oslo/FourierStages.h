//===- FourierStages.h - A Fourier transform as products --------*- C++ -*-===//
//
// A short transform is one product with a table of cosines. A long one is
// factored after Cooley and Tukey: each stage sums over one digit of j, from
// the most significant on, and gives one of k, from the least significant on.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_DIALECTS_OSLO_FOURIERSTAGES_H
#define OSLO_DIALECTS_OSLO_FOURIERSTAGES_H

#include "dialects/oslo/TensorBuilder.h"

namespace oslo {

/// The multiplications for each row along the transformed dimension.
double countFourierProducts(FourierOp op);

mlir::Value buildFourierStages(TensorBuilder &b, FourierOp op);

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_FOURIERSTAGES_H
