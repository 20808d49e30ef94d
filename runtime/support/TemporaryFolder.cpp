//===- TemporaryFolder.cpp - A private folder with a scope ----------------===//

#include "runtime/support/TemporaryFolder.h"

#include "runtime/support/Text.h"

#include <cerrno>
#include <cstdlib>

namespace oslo::runtime {

TemporaryFolder::TemporaryFolder(std::filesystem::path parent) {
  const char *advice = parent.empty() ? "; set TMPDIR" : "";
  if (const char *variable = std::getenv("TMPDIR"); parent.empty())
    parent =
        std::filesystem::absolute(variable && *variable ? variable : "/tmp");
  std::string name = parent / "oslo-XXXXXX";
  if (!::mkdtemp(name.data()))
    fail("cannot make a folder in ", parent, ": ", describeErrno(errno),
         advice);
  folder = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
}

} // namespace oslo::runtime
