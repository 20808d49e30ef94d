//===- Convolutions.h - What a convolution's library needs ------*- C++ -*-===//

#ifndef OSLO_PASSES_CODEGEN_FUSE_CONVOLUTIONS_H
#define OSLO_PASSES_CODEGEN_FUSE_CONVOLUTIONS_H

#include "dialects/oslo/OsloOps.h"

namespace oslo {

/// What `op` gets in the arena while it runs; may be 0.
int64_t getScratchBytes(ConvolutionOp op, Target target);

} // namespace oslo

#endif // OSLO_PASSES_CODEGEN_FUSE_CONVOLUTIONS_H
