//===- Merge.h - Adding an adapter to its model -----------------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_EXPORT_MERGE_H
#define OSLO_TOOLS_OSLO_EXPORT_MERGE_H

#include "runtime/checkpoint/WholeTensor.h"

namespace oslo {

/// Replaces each weight of `model` that `adapter` adapts by one that computes
/// `W + alpha / r * B A` as it is read. `config` is the text of the adapter's
/// configuration. Throws `runtime::Error`.
void mergeAdapter(runtime::WholeTensors &model,
                  const runtime::WholeTensors &adapter,
                  const std::string &config);

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_EXPORT_MERGE_H
