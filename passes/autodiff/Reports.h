//===- Reports.h - The results of a forward-only model ----------*- C++ -*-===//

#ifndef OSLO_PASSES_AUTODIFF_REPORTS_H
#define OSLO_PASSES_AUTODIFF_REPORTS_H

#include "dialects/oslo/Segment.h"

namespace oslo {

/// Stands for autodiff in a forward-only model: its outputs and metrics become
/// ports of its graphs, composite ops are expanded, and all is frozen.
mlir::LogicalResult buildReports(ModelOp model);

} // namespace oslo

#endif // OSLO_PASSES_AUTODIFF_REPORTS_H
