//===- Fourier.h - Transforms along several dimensions ----------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_ARRAYS_FOURIER_H
#define OSLO_TOOLS_IMPORT_ARRAYS_FOURIER_H

#include "tools/import/arrays/Arrays.h"

namespace oslo {

/// As NumPy's `fftn` and its relatives take it.
struct FourierSpec {
  /// Which side of the last dimension's transform is a real signal. The other
  /// side then holds only the frequencies from 0 to half the length.
  enum class RealSide : uint8_t { Neither, Input, Result };

  RealSide realSide = RealSide::Neither;
  bool isInverse = false;
  /// Each dimension's result is divided by its length to this power.
  double power = 0;
  /// The input is cut or padded to `lengths`, unless they are absent or -1.
  Extents dims = {}, lengths = {};
};

mlir::Value buildFourier(ArrayBuilder &b, mlir::Value input, bool isReal,
                         FourierSpec spec);

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_ARRAYS_FOURIER_H
