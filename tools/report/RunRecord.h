//===- RunRecord.h - A run's folder, summed up as JSON ----------*- C++ -*-===//

#ifndef OSLO_TOOLS_REPORT_RUNRECORD_H
#define OSLO_TOOLS_REPORT_RUNRECORD_H

#include "llvm/Support/JSON.h"

#include <filesystem>

namespace oslo {

inline constexpr int64_t kRunReportVersion = 1;

/// Follows docs/schema/run.schema.json. The run may still be going. Of its
/// files only the log must exist; the others add to it.
llvm::Expected<llvm::json::Object> readRun(const std::filesystem::path &folder);

} // namespace oslo

#endif // OSLO_TOOLS_REPORT_RUNRECORD_H
