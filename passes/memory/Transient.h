//===- Transient.h - What is never kept -------------------------*- C++ -*-===//

#ifndef OSLO_PASSES_MEMORY_TRANSIENT_H
#define OSLO_PASSES_MEMORY_TRANSIENT_H

#include "llvm/ADT/StringRef.h"

namespace oslo {

/// On an elementwise op that the backward pass runs again under every plan,
/// because its result is a second copy of something, as a tile with its halo
/// is.
inline constexpr llvm::StringLiteral kTransientAttr = "oslo.transient";

} // namespace oslo

#endif // OSLO_PASSES_MEMORY_TRANSIENT_H
