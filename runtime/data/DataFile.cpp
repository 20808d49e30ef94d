//===- DataFile.cpp - What a file of training data holds ------------------===//

#include "runtime/data/DataFile.h"

#include "runtime/data/DataSpec.h"
#include "runtime/data/Npy.h"
#include "runtime/data/Npz.h"
#include "runtime/data/PythonStream.h"
#include "runtime/data/Safetensors.h"
#include "runtime/data/TokenFile.h"
#include "runtime/support/File.h"
#include "runtime/support/Shell.h"
#include "runtime/support/Text.h"

#include <fcntl.h>

namespace oslo::runtime {
namespace {

namespace fs = std::filesystem;

template <typename T>
T readEntry(const fs::path &path, Metadata &metadata, const char *key, T least,
            T most) {
  std::optional<T> value = parseNumber<T>(metadata[key]);
  if (!value || !(*value >= least && *value <= most))
    fail(path, " has the ", key, " '", metadata[key],
         "' in its metadata, but it must be from ", least, " to ", most);
  return *value;
}

DataFile openTensors(const fs::path &path) {
  auto [tensors, metadata] = openSafetensors(path);
  DataFile file{path};
  for (const auto &[name, tensor] : tensors)
    file.columns[name] = {tensor, std::nullopt};
  auto readInteger = [&](const char *key, int64_t least, int64_t most) {
    return readEntry(path, metadata, key, least, most);
  };
  if (metadata.contains("mask_token"))
    file.masking = {readInteger("mask_token", 0, INT32_MAX),
                    readInteger("mask_vocabulary", 1, INT32_MAX),
                    readEntry(path, metadata, "mask_rate", 0.0, 1.0)};
  if (metadata.contains("oslo_stream")) {
    readInteger("oslo_stream", PythonStream::kVersion, PythonStream::kVersion);
    file.kind = DataFile::Kind::Stream;
    file.isIndexed = metadata.contains("indexed");
    if (metadata.contains("rows"))
      file.streamRows = readInteger("rows", 1, INT64_MAX / 2);
  }
  return file;
}

DataFile openByExtension(const fs::path &path) {
  refuseGitPointer(MappedFile(path).bytes(), path);
  std::string extension = extensionOf(path);
  if (extension == ".npy")
    return {path, DataFile::Kind::Rows, {{"", {openNpy(path), std::nullopt}}}};
  if (extension == ".npz")
    return openNpz(path);
  if (extension == ".safetensors")
    return openTensors(path);
  if (extension == ".bin")
    return openTokenFile(path);
  if (isTextFile(path))
    fail(path,
         " is text, and only tokens can be read here; run `oslo tokenize "
         "MODEL --data ",
         quoteForShell(path.string()),
         " -o tokens.safetensors` first, or use `oslo train`");
  fail("cannot tell the format of ", path,
       ": data must be a .npy, .npz, .safetensors or .bin file, or text in a "
       ".txt or .jsonl");
}

} // namespace

DataFile readDataHeader(const fs::path &path) {
  DataFile file = openByExtension(path);
  if (file.columns.empty())
    fail(path, " holds no tensors");
  const auto &[firstName, first] = *file.columns.begin();
  for (auto &[name, column] : file.columns) {
    column.file.reset();
    std::string subject =
        name.empty() ? concat(path) : concat("'", name, "' in ", path);
    if (column.type == StoredType::Other)
      fail(subject, " has an unsupported type; use integers, or floats of 16 "
                    "bits or more");
    if (column.shape.empty())
      fail(subject, " has no rows: its shape is ", formatShape(column.shape));
    if (column.shape[0] != first.shape[0])
      fail(subject, " has ", column.shape[0], " rows, but '", firstName,
           "' has ", first.shape[0]);
  }
  return file;
}

std::vector<DataFile> openShards(const std::string &pattern, size_t most) {
  std::vector<DataFile> files;
  for (const fs::path &path : listShards(pattern)) {
    if (files.size() == most)
      break;
    if (DataFile file = readDataHeader(path); file.length() > 0)
      files.push_back(std::move(file));
  }
  if (files.empty())
    fail(fs::path(pattern), " has no rows");
  return files;
}

TensorMap describeData(const std::string &spec) {
  TensorMap richest;
  for (const SourceSpec &source : parseDataSpec(spec)) {
    DataFile file = openShards(source.pattern, /*most=*/1)[0];
    if (file.kind != DataFile::Kind::Tokens &&
        file.columns.size() > richest.size())
      richest = {file.columns.begin(), file.columns.end()};
  }
  return richest;
}

} // namespace oslo::runtime
