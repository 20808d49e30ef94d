//===- Bundle.cpp - A planned binary's libraries, beside it ---------------===//

#include "tools/oslo/Bundle.h"

#include "runtime/support/Needs.h"
#include "runtime/support/TemporaryFolder.h"
#include "runtime/support/Text.h"
#include "tools/import/Messages.h"
#include "tools/import/System.h"

#include "llvm/Support/Program.h"

using namespace llvm;
using namespace oslo;
namespace fs = std::filesystem;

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
  if (sys::ExecuteAndWait(program, words, /*Env=*/std::nullopt,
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
  fs::path draft = to.string() + ".part";
  if (fs::copy_file(from, draft, fs::copy_options::overwrite_existing, code))
    fs::rename(draft, to, code);
  if (!code)
    return Error::success();
  std::error_code ignored;
  fs::remove(draft, ignored);
  return makeError("cannot copy {0} to {1}: {2}", from.string(), to.string(),
                   code.message());
}

Error oslo::bundleLibraries(const fs::path &binary) {
  Expected<std::string> list = askDoctor(binary, {"--files"});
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
           << " needs only the C library\n";
  else
    errs() << "bundled " << runtime::formatBytes(bytes) << " of libraries in "
           << folder.string() << "; keep that folder beside "
           << binary.filename().string() << "\n";
  return Error::success();
}
