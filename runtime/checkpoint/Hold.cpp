//===- Hold.cpp - Keeping a checkpoint from being pruned ------------------===//

#include "runtime/checkpoint/Hold.h"

#include "runtime/checkpoint/Manifest.h"

#include <cerrno>
#include <fcntl.h>
#include <sys/file.h>

namespace oslo::runtime {

namespace fs = std::filesystem;

static Hold lock(const fs::path &checkpoint, int access, int kind) try {
  auto file = std::make_shared<File>(checkpoint / kManifestFile, access);
  bool isBusy = ::flock(file->descriptor(), kind) != 0 && errno == EWOULDBLOCK;
  return isBusy ? nullptr : file;
} catch (const Error &) {
  // Whoever reads the manifest says what is wrong with it.
  return std::make_shared<bool>();
}

Hold holdForReading(const fs::path &checkpoint) {
  Hold hold = lock(checkpoint, O_RDONLY, LOCK_SH);
  std::error_code ignored;
  return fs::exists(fs::symlink_status(checkpoint, ignored)) ? hold : nullptr;
}

Hold holdOrFail(const fs::path &checkpoint) {
  Hold hold = holdForReading(checkpoint);
  if (!hold)
    fail(checkpoint, " has just been deleted by its run; name a newer one");
  return hold;
}

Hold holdForDeleting(const fs::path &checkpoint) {
  // NFS gives an exclusive lock only to a writer.
  return lock(checkpoint, O_RDWR, LOCK_EX | LOCK_NB);
}

} // namespace oslo::runtime
