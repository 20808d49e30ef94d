//===- Safetensors.cpp - Reading and laying out safetensors ---------------===//

#include "runtime/data/Safetensors.h"

#include "runtime/support/File.h"
#include "runtime/support/Limits.h"
#include "runtime/support/ListedName.h"
#include "runtime/support/SavedText.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

namespace oslo::runtime {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr uint64_t kMaxHeaderBytes = 100'000'000;
constexpr const char *kMetadataKey = "__metadata__";

struct Extent {
  uint64_t begin, end;
  std::string name;

  auto operator<=>(const Extent &) const = default;
};

Json parseObject(const fs::path &path, std::string_view text) {
  checkNesting(text, concat(path));
  // The library searches the parent of each object that a callback sees, so the
  // objects are kept out of it until the end.
  std::set<std::string> keys;
  std::string key;
  Json::object_t inner;
  auto takeEntry = [&](int depth, Json::parse_event_t event, Json &parsed) {
    if (depth == 1 && event == Json::parse_event_t::key &&
        !keys.insert(key = parsed.get<std::string>()).second)
      fail(path, " lists ", parsed.dump(), " twice");
    if (depth != 1 || event != Json::parse_event_t::object_end)
      return true;
    inner[key] = std::move(parsed);
    return false;
  };
  Json object;
  try {
    object = Json::parse(text, takeEntry);
  } catch (const Json::parse_error &error) {
    fail(path, " is damaged: its JSON is invalid at byte ", error.byte);
  } catch (const Json::out_of_range &) {
    fail(path, " is damaged: its JSON holds a number that is too large");
  }
  if (!object.is_object())
    fail(path, " is damaged: a JSON object was expected at its start");
  object.get_ref<Json::object_t &>().merge(inner);
  return object;
}

/// In the order of `StoredType`.
constexpr std::array<std::string_view, size_t(StoredType::Other)> kTypeNames{
    "BOOL", "U8",  "I8",  "U16",  "I16", "U32", "I32",
    "U64",  "I64", "F16", "BF16", "F32", "F64"};

constexpr std::string_view kComplexTypeName = "C64";

std::optional<std::vector<int64_t>> parseSizes(const Json &entry,
                                               const char *key) {
  auto isSize = [](const Json &size) {
    return size.is_number_unsigned() && size.get<int64_t>() >= 0;
  };
  auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), isSize))
    return std::nullopt;
  return list->get<std::vector<int64_t>>();
}

/// Fills in the type and the shape.
Extent parseEntry(const fs::path &path, const std::string &name,
                  const Json &entry, StoredTensor &tensor) {
  auto shape = parseSizes(entry, "shape");
  auto offsets = parseSizes(entry, "data_offsets");
  auto type = entry.find("dtype");
  if (!shape || !offsets || offsets->size() != 2 ||
      offsets->front() > offsets->back() || type == entry.end() ||
      !type->is_string())
    fail(path, " is damaged: tensor '", name,
         "' needs a dtype, a shape and two rising data_offsets");
  if (shape->size() > kMaxStoredRank)
    fail(path, " gives tensor '", name, "' ", shape->size(),
         " dimensions, but at most ", kMaxStoredRank, " are read");
  tensor.type = parseType(type->get<std::string>());
  tensor.shape = *shape;
  if (type->get<std::string>() == kComplexTypeName) {
    tensor.isComplex = true;
    tensor.type = StoredType::F32;
    tensor.shape.push_back(2);
  }
  Extent extent{static_cast<uint64_t>(offsets->front()),
                static_cast<uint64_t>(offsets->back()), name};
  if (tensor.type != StoredType::Other &&
      storedBytes(tensor.type, tensor.shape) != extent.end - extent.begin)
    fail(path, " is damaged: tensor '", name, "' has ",
         extent.end - extent.begin, " bytes, which does not fit type ",
         type->dump(), " and shape ", formatShape(*shape));
  return extent;
}

Metadata parseMetadata(const fs::path &path, const Json &entry) {
  if (entry.is_null())
    return {};
  if (!entry.is_object() ||
      !std::all_of(entry.begin(), entry.end(),
                   [](const Json &value) { return value.is_string(); }))
    fail(path, " is damaged: its metadata must map strings to strings");
  return entry.get<Metadata>();
}

void checkTiling(const fs::path &path, std::vector<Extent> extents,
                 uint64_t dataBytes) {
  std::ranges::sort(extents);
  uint64_t end = 0;
  for (const Extent &extent : extents) {
    if (extent.begin != end)
      fail(path, " is damaged: tensor '", extent.name, "' starts at byte ",
           extent.begin, ", but those before it end at ", end);
    end = extent.end;
  }
  if (end != dataBytes)
    fail(path, end > dataBytes ? " is cut off" : " is too long",
         ": its tensors take ", end, " bytes, but it holds ", dataBytes);
}

TensorMap openShards(const fs::path &indexPath) {
  Json index = parseObject(indexPath, readText(indexPath));
  const Json &weightMap = index["weight_map"];
  if (!weightMap.is_object())
    fail(indexPath, " is damaged: it has no weight_map");
  std::map<std::string, TensorMap> shards;
  TensorMap tensors;
  for (const auto &item : weightMap.items()) {
    const std::string &name = item.key();
    std::string file =
        item.value().is_string() ? item.value().get<std::string>() : "";
    if (!staysInFolder(file) || file.find('/') != std::string::npos)
      fail(indexPath, " puts tensor '", name, "' in '", file,
           "', but a shard must be a file in the same folder");
    fs::path shardPath = indexPath.parent_path() / file;
    auto [shard, isNew] = shards.try_emplace(file);
    if (isNew)
      shard->second = openSafetensors(shardPath).tensors;
    if (!tensors.insert(shard->second.extract(name)).inserted)
      fail(shardPath, " lacks tensor '", name, "', which its index promises");
  }
  return tensors;
}

} // namespace

Safetensors openSafetensors(const fs::path &path) {
  auto file = std::make_shared<const MappedFile>(path);
  std::string_view bytes = file->bytes();
  refuseGitPointer(bytes, path);
  uint64_t headerBytes = 0;
  if (bytes.size() < sizeof(headerBytes))
    fail(path, " is cut off inside its header");
  std::memcpy(&headerBytes, bytes.data(), sizeof(headerBytes));
  if (headerBytes > kMaxHeaderBytes)
    fail(path, " is not a safetensors file, whose header has at most ",
         kMaxHeaderBytes, " bytes");
  uint64_t dataStart = sizeof(headerBytes) + headerBytes;
  if (dataStart > bytes.size())
    fail(path, " is cut off inside its header");

  Json header =
      parseObject(path, bytes.substr(sizeof(headerBytes), headerBytes));
  Safetensors result;
  std::vector<Extent> extents;
  for (const auto &item : header.items()) {
    if (item.key() == kMetadataKey) {
      result.metadata = parseMetadata(path, item.value());
      continue;
    }
    StoredTensor &tensor = result.tensors[item.key()];
    extents.push_back(parseEntry(path, item.key(), item.value(), tensor));
    tensor.file = file;
    tensor.offset = dataStart + extents.back().begin;
  }
  checkTiling(path, std::move(extents), bytes.size() - dataStart);
  return result;
}

TensorMap openWeights(const fs::path &path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored))
    return path.extension() == ".json" ? openShards(path)
                                       : openSafetensors(path).tensors;
  for (const char *name : {kWeightsFile, kWeightsIndexFile})
    if (fs::is_regular_file(path / name, ignored))
      return openWeights(path / name);
  fail(path, " holds neither ", kWeightsFile, " nor ", kWeightsIndexFile,
       "; save the weights as safetensors");
}

bool holdsModel(const fs::path &folder) {
  std::error_code ignored;
  return fs::is_regular_file(folder / kWeightsFile, ignored) ||
         fs::is_regular_file(folder / kWeightsIndexFile, ignored);
}

std::string_view typeName(StoredType type) {
  return kTypeNames.at(size_t(type));
}

StoredType parseType(std::string_view name) {
  return StoredType(std::ranges::find(kTypeNames, name) - kTypeNames.begin());
}

SafetensorsLayout layOutSafetensors(std::span<const NamedShape> tensors,
                                    const Metadata &metadata) {
  SafetensorsLayout layout;
  Json header{{kMetadataKey, metadata}};
  uint64_t end = 0;
  // The widest come first, so that every tensor is aligned.
  std::vector<size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) {
    const NamedShape &tensor = tensors[index];
    uint64_t width = storedBytes(tensor.type, {1 + tensor.isComplex}).value();
    return std::pair(-int64_t(width), index);
  });
  layout.offsets.resize(tensors.size());
  for (size_t index : order) {
    const NamedShape &tensor = tensors[index];
    uint64_t begin = end;
    end += storedBytes(tensor.type, tensor.shape).value();
    std::vector<int64_t> shape = tensor.shape;
    shape.resize(shape.size() - tensor.isComplex);
    header[tensor.name] = {
        {"dtype", tensor.isComplex ? kComplexTypeName : typeName(tensor.type)},
        {"shape", shape},
        {"data_offsets", {begin, end}}};
    layout.offsets[index] = begin;
  }
  std::string text = header.dump();
  uint64_t headerBytes = (text.size() + 7) / 8 * 8;
  text.resize(headerBytes, ' ');
  layout.header.assign(reinterpret_cast<const char *>(&headerBytes),
                       sizeof(headerBytes));
  layout.header += text;
  for (uint64_t &offset : layout.offsets)
    offset += layout.header.size();
  return layout;
}

std::string
formatWeightsIndex(const std::map<std::string, std::string> &fileByTensor,
                   uint64_t totalBytes) {
  Json index{{"metadata", {{"total_size", totalBytes}}},
             {"weight_map", fileByTensor}};
  return index.dump(2) + "\n";
}

} // namespace oslo::runtime
