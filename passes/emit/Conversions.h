//===- Conversions.h - Types and addresses for the runtime ------*- C++ -*-===//

#ifndef OSLO_PASSES_EMIT_CONVERSIONS_H
#define OSLO_PASSES_EMIT_CONVERSIONS_H

#include "dialects/exec/ExecOps.h"
#include "runtime/program/Program.h"

namespace oslo::emit {

program::Target convert(Target target);
program::Optimizer convert(Optimizer optimizer);
program::CollectiveKind convert(Collective kind);
program::Reduction convert(Reduction reduction);
program::ConvolutionKind convert(ConvolutionKind kind);
program::Mesh convert(MeshAttr mesh);

program::DType getDType(mlir::Type element);
program::Sharding getSharding(mlir::Type global, LayoutAttr layout,
                              MeshAttr mesh);

/// `buffer` must be allocated.
program::Ref getRef(mlir::Value buffer);
std::vector<program::Ref> getRefs(mlir::ValueRange buffers);

} // namespace oslo::emit

#endif // OSLO_PASSES_EMIT_CONVERSIONS_H
