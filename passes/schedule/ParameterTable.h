//===- ParameterTable.h - Parameters within flat buffers --------*- C++ -*-===//
//
// One kernel updates many parameters, yet each has its own rate, decay and
// norm. So the kernel sees rows that no two parameters share, and finds each
// row's entry in a small table. Under ZeRO, every rank's table is another.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_SCHEDULE_PARAMETERTABLE_H
#define OSLO_PASSES_SCHEDULE_PARAMETERTABLE_H

#include "dialects/oslo/TensorBuilder.h"
#include "passes/schedule/StageState.h"

namespace oslo {

/// One for each pool of trained parameters; or, where the optimizer needs their
/// norms, for each cohort, since each sums them over other ranks.
std::vector<ParameterTable> bindTables(ExecBuilder &b, const StageState &state);

/// The most entries that one of its slices may touch.
int64_t getWindow(const ParameterTable &table);

/// The entry of each of `rows` rows, which count from `Setting::SiteBase`.
mlir::Value findEntries(TensorBuilder &b, mlir::Value ends, int64_t rows);

/// Adds `terms` of [kinds, rows] to the `sums` of [kinds, entries] that their
/// rows belong to, which lie within a `window` of entries.
mlir::Value addByEntry(TensorBuilder &b, mlir::Value sums, mlir::Value terms,
                       mlir::Value ends, int64_t window);

} // namespace oslo

#endif // OSLO_PASSES_SCHEDULE_PARAMETERTABLE_H
