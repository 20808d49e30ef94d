//===- CleanUp.h - What follows each rewrite of a model ---------*- C++ -*-===//

#ifndef OSLO_PASSES_SIMPLIFY_CLEANUP_H
#define OSLO_PASSES_SIMPLIFY_CLEANUP_H

#include "dialects/oslo/OsloOps.h"

namespace oslo {

/// Drops the ops and parameters that nothing uses.
void eraseUnused(ModelOp model);

/// Also merges equal ops. What depends on no parameter moves to the top, so
/// that the first layer to need a mask or a table is like the later ones.
void cleanUp(ModelOp model);

} // namespace oslo

#endif // OSLO_PASSES_SIMPLIFY_CLEANUP_H
