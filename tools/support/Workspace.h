//===- Workspace.h - Where planned binaries are tried -----------*- C++ -*-===//

#ifndef OSLO_TOOLS_SUPPORT_WORKSPACE_H
#define OSLO_TOOLS_SUPPORT_WORKSPACE_H

#include "runtime/support/TemporaryFolder.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <chrono>

namespace oslo {

/// A folder of its own, and a time limit for all that runs in it. While there
/// is one, an interrupt fails the next run, so that the folder is removed.
class Workspace {
public:
  /// Throws if the folder cannot be made. `advice` is for a run that takes too
  /// long.
  Workspace(double seconds, llvm::StringRef advice);
  ~Workspace();

  std::string getPath(llvm::StringRef name) const {
    return folder.path() / name.str();
  }

  /// Runs the binary of that name.
  llvm::Error run(llvm::StringRef binary,
                  llvm::ArrayRef<std::string> arguments);
  /// Runs `fit` of the binary of that name, into the folder `out`.
  llvm::Error fit(llvm::StringRef binary, llvm::StringRef out,
                  llvm::ArrayRef<std::string> flags);

private:
  runtime::TemporaryFolder folder;
  double limit;
  std::string advice;
  std::chrono::duration<double> spent{0};
};

} // namespace oslo

#endif // OSLO_TOOLS_SUPPORT_WORKSPACE_H
