//===- Archive.cpp - The zip file that torch.export.save writes -----------===//

#include "tools/import/torch/Archive.h"

#include "passes/plan/text/JsonText.h"
#include "runtime/support/File.h"
#include "runtime/support/Limits.h"
#include "tools/support/Messages.h"

#include <fcntl.h>
#include <zip.h>

using namespace llvm;
using namespace oslo;
using namespace oslo::torch;

Expected<Archive> Archive::open(const std::filesystem::path &path) {
  if (Error error = catchRuntimeError(
          [&] { runtime::File(path, O_RDONLY | O_NONBLOCK).size(); }))
    return error;
  Archive archive;
  archive.name = path.string();
  zip_t *file = zip_open(path.c_str(), ZIP_RDONLY, /*errorp=*/nullptr);
  if (!file)
    return makeError("\"{0}\" is cut off, or is no zip archive; write it with "
                     "torch.export.save",
                     archive.name);
  archive.file.reset(file, zip_discard);
  for (int64_t index = 0; index < zip_get_num_entries(file, 0); ++index) {
    zip_stat_t status;
    if (zip_stat_index(file, index, 0, &status) != 0)
      return archive.isDamaged(zip_strerror(file));
    auto [top, rest] = StringRef(status.name).split('/');
    archive.entries[rest.empty() ? top : rest] = {status.index, status.size};
  }
  if (Error error = archive.checkFormat())
    return error;
  return archive;
}

Error Archive::checkFormat() const {
  if (contains("data.pkl"))
    return makeError("\"{0}\" is a pickle from torch.save or torch.jit.save, "
                     "which is never loaded; write it with torch.export.save",
                     name);
  if (contains("serialized_exported_program.json"))
    return makeError("\"{0}\" has the format of PyTorch 2.7 and before; export "
                     "it again with 2.9 or later",
                     name);
  if (getPrograms().empty())
    return makeError("\"{0}\" holds no exported program; write it with "
                     "torch.export.save",
                     name);
  if (!contains("byteorder"))
    return Error::success();
  Expected<std::string> order =
      getSize("byteorder") > 16 ? std::string() : read("byteorder");
  if (!order)
    return order.takeError();
  if (*order != "little")
    return makeError("\"{0}\" is not little-endian; export it again on a "
                     "machine that is",
                     name);
  return Error::success();
}

std::vector<std::string> Archive::getPrograms() const {
  std::vector<std::string> programs;
  for (StringRef entry : entries.keys())
    if (entry.consume_front("models/") && entry.consume_back(".json"))
      programs.push_back(entry.str());
  sort(programs);
  return programs;
}

Error Archive::isDamaged(const Twine &how) const {
  return makeError("\"{0}\" is damaged: {1}", name, how.str());
}

Expected<std::string> Archive::read(StringRef entry) const {
  auto found = entries.find(entry);
  if (found == entries.end())
    return isDamaged("it has no " + entry);
  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> stream(
      zip_fopen_index(file.get(), found->second.index, 0), zip_fclose);
  if (!stream)
    return isDamaged("cannot open " + entry + ": " + zip_strerror(file.get()));

  // The stated size may be wrong, so the text grows only as the data arrives.
  // The last read, which finds nothing, compares the checksum.
  constexpr uint64_t kChunk = 1 << 24;
  std::string bytes;
  for (int64_t count = 1; count > 0;) {
    size_t start = bytes.size();
    bytes.resize(start + std::min(kChunk, found->second.size - start) + 1);
    count = zip_fread(stream.get(), &bytes[start], bytes.size() - start);
    if (count < 0)
      return isDamaged("cannot read " + entry + ": " +
                       zip_file_strerror(stream.get()));
    bytes.resize(start + count);
    if (bytes.size() > found->second.size)
      return isDamaged(entry + " is longer than its stated " +
                       Twine(found->second.size) + " bytes");
  }
  return bytes;
}

Expected<json::Value> Archive::readJson(StringRef entry) const {
  if (Error error = catchRuntimeError([&] {
        runtime::checkTextSize(getSize(entry),
                               (entry + " in \"" + name + "\"").str());
      }))
    return error;
  Expected<std::string> text = read(entry);
  if (!text)
    return text.takeError();
  Expected<json::Value> value = parseJsonText(*text);
  if (!value)
    return isDamaged(entry + " is no JSON: " + toString(value.takeError()));
  return value;
}
