//===- Manifest.cpp - The index of a checkpoint ---------------------------===//

#include "runtime/checkpoint/Manifest.h"

#include "runtime/support/Checksum.h"
#include "runtime/support/Limits.h"
#include "runtime/support/ListedName.h"
#include "runtime/support/SavedText.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace oslo::runtime {

namespace fs = std::filesystem;
using Json = nlohmann::json;

static constexpr int kVersion = 2;

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): the
// library finds these by name.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Part, name, bytes, salt)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest::SmallFile, bytes, checksum)

static void to_json(Json &json, const Piece &piece) {
  json = {piece.begin, piece.end, piece.part, piece.offset};
}

static void from_json(const Json &json, Piece &piece) {
  piece = {json.at(0), json.at(1), json.at(2), json.at(3)};
}

static void to_json(Json &json, const TensorRecord &tensor) {
  json = {{"names", tensor.names},   {"parameter", tensor.parameter},
          {"state", tensor.state},   {"dtype", typeName(tensor.type)},
          {"shape", tensor.shape},   {"view", tensor.view},
          {"tile", tensor.tile},     {"complex", tensor.isComplex},
          {"count", tensor.isCount}, {"adapter", tensor.isAdapter},
          {"pieces", tensor.pieces}};
}

static void from_json(const Json &json, TensorRecord &tensor) {
  tensor = {json.at("names"), json.at("parameter"),
            json.at("state"), parseType(json.at("dtype").get<std::string>()),
            json.at("shape"), json.at("view"),
            json.at("tile"),  json.at("complex"),
            json.at("count"), json.at("adapter"),
            json.at("pieces")};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Section, parts, tensors)
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

std::string formatManifest(const Manifest &manifest) {
  Json json{
      {"oslo_checkpoint", kVersion},       {"step", manifest.step},
      {"best_step", manifest.bestStep},    {"identity", manifest.identity},
      {"entries", manifest.entries.texts}, {"changing", manifest.changing},
      {"frozen", manifest.frozen},         {"files", manifest.files}};
  uint32_t sum = checksum(json.dump());
  json["checksum"] = sum;
  return json.dump() + '\n';
}

/// Its checksum shows damage, but anyone can write a manifest that has one.
static void checkNames(const Manifest &manifest, const fs::path &path) {
  auto check = [&](const std::string &name) {
    if (!staysInFolder(name))
      throw Damage(concat(path, " names the file ", Json(name).dump(),
                          ", which is not in its folder"));
  };
  for (const Section *section : {&manifest.changing, &manifest.frozen})
    for (const Part &part : section->parts)
      check(part.name);
  for (const auto &[name, file] : manifest.files)
    check(name);
}

/// Whether its elements can be found without overflow.
static bool isConsistent(const TensorRecord &tensor, size_t parts) {
  if (tensor.type == StoredType::Other ||
      tensor.view.size() != tensor.tile.size())
    return false;
  auto padded = static_cast<double>(byteWidth(tensor.type));
  for (size_t dim = 0; dim < tensor.view.size(); ++dim) {
    auto view = double(tensor.view[dim]), tile = double(tensor.tile[dim]);
    if (view < 0 || tile < std::min(view, 1.0))
      return false;
    padded *= tile == 0 ? 1 : std::max(std::ceil(view / tile), 1.0) * tile;
  }
  std::optional<uint64_t> bytes = storedBytes(tensor.type, tensor.shape);
  constexpr double kMaxBytes = 0x1p56;
  return padded <= kMaxBytes && bytes &&
         bytes == storedBytes(tensor.type, tensor.view) &&
         std::ranges::is_sorted(tensor.pieces, {}, &Piece::end) &&
         std::ranges::all_of(tensor.pieces, [&](const Piece &piece) {
           return piece.part < parts && piece.begin >= 0 &&
                  piece.begin <= piece.end;
         });
}

static void checkTensors(const Section &section, const fs::path &path) {
  for (const TensorRecord &tensor : section.tensors)
    if (!isConsistent(tensor, section.parts.size()))
      throw Damage(concat(path, " is damaged: the type, shapes and pieces of '",
                          tensor.parameter, "' do not go together"));
}

/// The library would cast one to an integer, whatever its size.
static bool holdsFloat(const Json &json) {
  return json.is_structured() ? std::ranges::any_of(json, holdsFloat)
                              : json.is_number_float();
}

static Json parseManifest(const fs::path &path) {
  MappedFile file(path);
  std::string text;
  try {
    checkTextSize(file.bytes().size(), concat(path));
    text = decodeText(file.bytes());
    checkNesting(text, concat(path));
  } catch (const Error &error) {
    throw Damage(error.what());
  }
  Json json = Json::parse(text);
  if (holdsFloat(json))
    throw Damage(concat(path, " is damaged: its numbers must be whole"));
  return json;
}

Manifest readManifest(const fs::path &folder) {
  fs::path path = folder / kManifestFile;
  if (std::error_code error; !fs::exists(path, error) && !error)
    throw Damage(concat(path, " is missing"));
  try {
    Json json = parseManifest(path);
    Json sum = json.at("checksum");
    json.erase("checksum");
    if (sum != checksum(json.dump()))
      throw Damage(concat(path, " is damaged: it does not match its checksum"));
    if (const Json &version = json.at("oslo_checkpoint"); version != kVersion)
      fail(folder, " is a checkpoint of version ", version.dump(),
           ", but this release reads version ", kVersion,
           "; export it with the release that wrote it");
    Manifest manifest{json.at("step"),     json.at("best_step"),
                      json.at("identity"), {json.at("entries").get<Metadata>()},
                      json.at("changing"), json.at("frozen"),
                      json.at("files")};
    checkNames(manifest, path);
    checkTensors(manifest.changing, path);
    checkTensors(manifest.frozen, path);
    return manifest;
  } catch (const Json::exception &) {
    throw Damage(concat(path, " is damaged: it is not the JSON of a manifest"));
  }
}

} // namespace oslo::runtime
