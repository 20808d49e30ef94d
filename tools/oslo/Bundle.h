//===- Bundle.h - A planned binary's libraries, beside it -------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_BUNDLE_H
#define OSLO_TOOLS_OSLO_BUNDLE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <filesystem>

namespace oslo {

/// What the `doctor` of a runtime or a planned binary prints, or its complaint.
llvm::Expected<std::string>
askDoctor(const std::filesystem::path &binary,
          llvm::ArrayRef<llvm::StringRef> flags = {});

/// Copies what `binary` loads here into the folder where it looks first, and
/// says so.
llvm::Error bundleLibraries(const std::filesystem::path &binary);

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_BUNDLE_H
