//===- Python.h - Running modules of oslo_opt -------------------*- C++ -*-===//

#ifndef OSLO_TOOLS_SUPPORT_PYTHON_H
#define OSLO_TOOLS_SUPPORT_PYTHON_H

#include "llvm/Support/JSON.h"

#include <filesystem>

namespace oslo {

/// A module that runs as `python -m MODULE FOLDER`. It reads request.json
/// there, and writes reply.json, with an "error" if it refuses.
struct PythonModule {
  llvm::StringRef name;
  /// For when no Python can run it: why it is needed, and what pip should get.
  llvm::StringRef purpose, packages;
};

/// Runs `module` with the first Python that has its packages, and gives `use`
/// the reply and the folder, which lies in the cache and is then removed.
llvm::Error
runPython(const PythonModule &module, llvm::StringRef request,
          llvm::function_ref<llvm::Error(const llvm::json::Value &,
                                         const std::filesystem::path &)>
              use);

/// Holds oslo_opt, unless that is installed.
std::filesystem::path getPackageFolder();

/// The cached .pt2 for a request to oslo_opt._folders, whose docstring gives
/// the format. Python starts only if the request or its packages have changed.
llvm::Expected<std::filesystem::path> runExporter(llvm::StringRef request);

} // namespace oslo

#endif // OSLO_TOOLS_SUPPORT_PYTHON_H
