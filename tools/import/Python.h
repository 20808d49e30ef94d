//===- Python.h - Running the exporter of oslo_opt --------------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_PYTHON_H
#define OSLO_TOOLS_IMPORT_PYTHON_H

#include "llvm/Support/Error.h"

#include <filesystem>

namespace oslo {

/// The cached .pt2 for a request to oslo_opt._folders, whose docstring gives
/// the format. Python starts only if the request or its packages have changed.
llvm::Expected<std::filesystem::path> runExporter(llvm::StringRef request);

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_PYTHON_H
