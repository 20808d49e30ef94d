//===- Hold.h - Keeping a checkpoint from being pruned ----------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CHECKPOINT_HOLD_H
#define OSLO_RUNTIME_CHECKPOINT_HOLD_H

#include "runtime/support/File.h"

#include <memory>

namespace oslo::runtime {

/// A lock on a checkpoint's manifest, until the last copy is destroyed. Where
/// the file system has no locks, it holds nothing and hinders nobody.
using Hold = std::shared_ptr<void>;

/// Waits for a deletion that has begun. Null if the checkpoint is then gone.
Hold holdForReading(const std::filesystem::path &checkpoint);

/// Likewise, but fails if it is gone.
Hold holdOrFail(const std::filesystem::path &checkpoint);

/// Null while anyone holds it for reading.
Hold holdForDeleting(const std::filesystem::path &checkpoint);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_CHECKPOINT_HOLD_H
