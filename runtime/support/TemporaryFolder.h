//===- TemporaryFolder.h - A private folder with a scope --------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SUPPORT_TEMPORARYFOLDER_H
#define OSLO_RUNTIME_SUPPORT_TEMPORARYFOLDER_H

#include <filesystem>

namespace oslo::runtime {

/// Made for this user alone, and removed with all it holds.
class TemporaryFolder {
public:
  /// It lies in `parent`, or if that is empty, under $TMPDIR.
  explicit TemporaryFolder(std::filesystem::path parent = {});
  TemporaryFolder(const TemporaryFolder &) = delete;
  TemporaryFolder &operator=(const TemporaryFolder &) = delete;
  ~TemporaryFolder();

  const std::filesystem::path &path() const { return folder; }

private:
  std::filesystem::path folder;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SUPPORT_TEMPORARYFOLDER_H
