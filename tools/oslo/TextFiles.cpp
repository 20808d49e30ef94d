//===- TextFiles.cpp - The text among the sources of --data ---------------===//

#include "tools/oslo/TextFiles.h"

#include "tools/support/Messages.h"

using namespace llvm;
using namespace oslo;

std::vector<runtime::SourceSpec>
oslo::listDataSources(const std::string &data) {
  std::vector<runtime::SourceSpec> sources;
  if (!data.empty())
    consumeError(
        catchRuntimeError([&] { sources = runtime::parseDataSpec(data); }));
  return sources;
}

TextFiles oslo::listTextFiles(const std::string &pattern) {
  TextFiles files;
  consumeError(
      catchRuntimeError([&] { files = runtime::listShards(pattern); }));
  return all_of(files, runtime::isTextFile) ? files : TextFiles();
}

TextFiles oslo::listAllTextFiles(const std::string &data) {
  TextFiles files;
  for (const runtime::SourceSpec &source : listDataSources(data))
    append_range(files, listTextFiles(source.pattern));
  return files;
}
