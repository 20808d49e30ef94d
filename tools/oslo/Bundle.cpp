//===- Bundle.cpp - A planned binary's libraries, beside it ---------------===//

#include "tools/oslo/Bundle.h"

#include "runtime/support/File.h"
#include "runtime/support/Needs.h"
#include "runtime/support/TemporaryFolder.h"
#include "runtime/support/Text.h"
#include "tools/support/Files.h"
#include "tools/support/Messages.h"

#include "llvm/Support/Program.h"

#include <unistd.h>

using namespace llvm;
using namespace oslo;
namespace fs = std::filesystem;

/// What a site preloads, such as a profiler, is no need of the binary.
static SmallVector<StringRef> getEnvironmentWithoutPreloads() {
  SmallVector<StringRef> variables;
  for (char **variable = environ; *variable; ++variable)
    if (!StringRef(*variable).starts_with("LD_PRELOAD="))
      variables.push_back(*variable);
  return variables;
}

Expected<std::string> oslo::askDoctor(const fs::path &binary,
                                      ArrayRef<StringRef> flags) {
  std::optional<runtime::TemporaryFolder> folder;
  if (Error error = catchRuntimeError([&] { folder.emplace(); }))
    return error;
  std::string program = fs::absolute(binary), problem;
  std::string output = folder->path() / "output",
              errors = folder->path() / "errors";
  SmallVector<StringRef> words{program, "doctor"};
  append_range(words, flags);
  if (sys::ExecuteAndWait(program, words, getEnvironmentWithoutPreloads(),
                          {StringRef(), StringRef(output), StringRef(errors)},
                          /*SecondsToWait=*/0, /*MemoryLimit=*/0,
                          &problem) == 0)
    return readFile(output);
  std::string said = expectedToOptional(readFile(errors)).value_or("");
  StringRef reason = StringRef(said).trim();
  if (reason.contains("error: "))
    reason = reason.split("error: ").second;
  return createStringError(
      reason.empty() ? "cannot run " + program + ": " + problem : reason.str());
}

/// A running job may have the old file open, so that is replaced and not
/// written.
static Error copyLibrary(const fs::path &from, const fs::path &to) {
  std::error_code code;
  if (fs::equivalent(from, to, code))
    return Error::success();
  if (Error error = createParentFolders(to))
    return error;
  return catchRuntimeError([&] {
    runtime::writeFileAtomically(
        to, runtime::MappedFile(from).bytes(),
        unsigned(fs::status(from, code).permissions()));
  });
}

/// Asks a copy in an empty folder, which no old or broken bundle can mislead.
static Expected<std::string> listLibraries(const fs::path &binary) {
  std::optional<runtime::TemporaryFolder> folder;
  if (Error error = catchRuntimeError(
          [&] { folder.emplace(fs::absolute(binary).parent_path()); }))
    return error;
  fs::path copy = folder->path() / binary.filename();
  if (std::error_code code; !fs::copy_file(binary, copy, code))
    return createFileError(copy.string(), code);
  return askDoctor(copy, {"--files"});
}

Error oslo::bundleLibraries(const fs::path &binary) {
  Expected<std::string> list = listLibraries(binary);
  if (!list)
    return makeError("{0} is built, but --bundle failed: {1}", binary.string(),
                     toString(list.takeError()));
  fs::path folder = binary.parent_path() / runtime::kBundleFolder;
  SmallVector<StringRef> files;
  StringRef(*list).split(files, '\n', /*MaxSplit=*/-1, /*KeepEmpty=*/false);
  uint64_t bytes = 0;
  for (StringRef file : files) {
    fs::path from = file.str();
    if (Error error = copyLibrary(from, folder / from.filename()))
      return error;
    std::error_code code;
    bytes += fs::file_size(from, code);
  }
  if (files.empty())
    errs() << "nothing to bundle: " << binary.string()
           << " uses no library here that can be copied\n";
  else
    errs() << "bundled " << runtime::formatBytes(bytes) << " of libraries in "
           << folder.string() << "; keep that folder beside "
           << binary.filename().string() << "\n";
  return Error::success();
}
