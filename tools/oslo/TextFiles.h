//===- TextFiles.h - The text among the sources of --data -------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_TEXTFILES_H
#define OSLO_TOOLS_OSLO_TEXTFILES_H

#include "runtime/data/DataSpec.h"

namespace oslo {

using TextFiles = std::vector<std::filesystem::path>;

// These give nothing for data that is absent or malformed. Whoever opens it
// reports that.

std::vector<runtime::SourceSpec> listDataSources(const std::string &data);
/// Those of one source. Empty if it holds no text.
TextFiles listTextFiles(const std::string &pattern);
/// Those of all sources.
TextFiles listAllTextFiles(const std::string &data);

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_TEXTFILES_H
