//===- Tables.h - What the entries of an exec.table stand for ---*- C++ -*-===//

#ifndef OSLO_DIALECTS_EXEC_TABLES_H
#define OSLO_DIALECTS_EXEC_TABLES_H

#include "dialects/exec/ExecOps.h"

namespace oslo::exec {

/// Those whose master copies `table` covers, by address, which is the order of
/// its entries.
llvm::SmallVector<ParameterOp> getParameters(TableOp table);

/// How many entries an `oslo.parameter` or an `exec.parameter` takes.
int64_t getNumEntries(mlir::Operation *parameter);

} // namespace oslo::exec

#endif // OSLO_DIALECTS_EXEC_TABLES_H
