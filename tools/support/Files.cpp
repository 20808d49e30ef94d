//===- Files.cpp - Reading and writing whole files ------------------------===//

#include "tools/support/Files.h"

#include "runtime/support/SavedText.h"
#include "runtime/support/Text.h"
#include "tools/support/Messages.h"
#include "llvm/Support/FileSystem.h"

using namespace llvm;
using namespace oslo;
namespace fs = std::filesystem;

static Error cannotWrite(const fs::path &path, std::error_code code) {
  return makeError("cannot write \"{0}\": {1}", path.string(),
                   runtime::describeErrno(code.value()));
}

Expected<std::string> oslo::readFile(const fs::path &path) {
  std::string text;
  if (Error error =
          catchRuntimeError([&] { text = runtime::MappedFile(path).bytes(); }))
    return error;
  return text;
}

Expected<std::string> oslo::readText(const fs::path &path) {
  std::string text;
  if (Error error = catchRuntimeError([&] { text = runtime::readText(path); }))
    return error;
  return text;
}

Error oslo::createParentFolders(const fs::path &path) {
  std::error_code code;
  if (path.has_parent_path())
    fs::create_directories(path.parent_path(), code);
  return code ? cannotWrite(path, code) : Error::success();
}

static Error fillStream(raw_fd_ostream &stream,
                        function_ref<Error(raw_ostream &)> fill) {
  Error error = fill(stream);
  stream.flush();
  std::error_code code = stream.error();
  stream.clear_error();
  return error ? std::move(error) : errorCodeToError(code);
}

static Error replaceFile(const fs::path &path,
                         function_ref<Error(raw_ostream &)> fill) {
  // Renaming would replace a device, such as /dev/stdout, instead of using it.
  std::error_code code;
  if (path == "-" || fs::is_other(path, code)) {
    raw_fd_ostream stream(path.string(), code);
    return code ? errorCodeToError(code) : fillStream(stream, fill);
  }
  auto partial = sys::fs::TempFile::create(path.string() + ".%%%%%%.partial");
  if (!partial)
    return partial.takeError();
  raw_fd_ostream stream(partial->FD, /*shouldClose=*/false);
  if (Error error = fillStream(stream, fill)) {
    consumeError(partial->discard());
    return error;
  }
  return partial->keep(path.string());
}

Error oslo::writeFile(const fs::path &path,
                      function_ref<Error(raw_ostream &)> fill) {
  if (Error error = createParentFolders(path))
    return error;
  return handleErrors(replaceFile(path, fill), [&](const ECError &error) {
    return cannotWrite(path, error.convertToErrorCode());
  });
}

Error oslo::writeFile(const fs::path &path, StringRef text) {
  return writeFile(path, [&](raw_ostream &stream) -> Error {
    stream << text;
    return Error::success();
  });
}
