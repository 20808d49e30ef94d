//===- TokenFile.cpp - Flat streams of tokens -----------------------------===//

#include "runtime/data/TokenFile.h"

#include "runtime/data/Record.h"
#include "runtime/support/File.h"

#include <nlohmann/json.hpp>

namespace oslo::runtime {
namespace {

namespace fs = std::filesystem;
using enum StoredType;

DataFile makeTokens(const fs::path &path, StoredType type, uint64_t offset,
                    uint64_t bytes) {
  DataFile file{path, DataFile::Kind::Tokens};
  Column &tokens = file.columns[""];
  tokens.type = type;
  tokens.offset = offset;
  tokens.shape = {static_cast<int64_t>(bytes / byteWidth(type))};
  return file;
}

DataFile openMegatron(const Record &tokens, const fs::path &indexPath) {
  constexpr std::string_view kMagic{"MMIDIDX\0\0", 9};
  constexpr uint64_t kHeaderBytes = 34;
  MappedFile mapped(indexPath);
  Record header{indexPath, mapped.bytes()};
  if (!header.file.starts_with(kMagic))
    fail(indexPath, " is not an index of Megatron's; make it again with its "
                    "preprocess_data.py");
  if (auto version = header.get<uint64_t>(9); version != 1)
    fail(indexPath, " has version ", version, ", but only 1 is known");
  static const std::map<int, StoredType> types{{1, U8},  {2, I8},  {3, I16},
                                               {4, I32}, {5, I64}, {8, U16}};
  int code = header.get<uint8_t>(17);
  if (!types.contains(code))
    fail(indexPath, " has the type code ", code, ", which is no integer type");
  StoredType type = types.at(code);

  // Counts beyond the file's size could overflow below.
  auto readCount = [&](uint64_t offset) {
    return static_cast<int64_t>(
        header.bytes(0, header.get<uint64_t>(offset)).size());
  };
  int64_t sequences = readCount(18), bounds = readCount(26);
  uint64_t pointers = kHeaderBytes + 4 * sequences;
  uint64_t firstSequences = pointers + 8 * sequences;
  header.bytes(firstSequences, 8 * bounds);
  uint64_t bytes = 0;
  if (sequences > 0)
    bytes = header.get<uint64_t>(firstSequences - 8) +
            header.get<uint32_t>(pointers - 4) * byteWidth(type);
  if (bytes != tokens.file.size())
    fail(tokens.path, " has ", tokens.file.size(), " bytes, but ", indexPath,
         " lists ", bytes,
         "; the two do not belong together, or one is cut off");
  DataFile file = makeTokens(tokens.path, type, 0, bytes);
  file.index = {indexPath, sequences, std::max<int64_t>(bounds - 1, 0),
                pointers, firstSequences};
  return file;
}

constexpr uint64_t kLlmcHeaderBytes = 1024;
constexpr int32_t kGpt2Magic = 20240520, kLlamaMagic = 20240801;

bool isLlmc(const Record &file) {
  if (file.file.size() < sizeof(int32_t))
    return false;
  auto magic = file.get<int32_t>(0);
  return magic == kGpt2Magic || magic == kLlamaMagic;
}

/// A fork puts uint32 under GPT-2's magic number, which the size gives away.
DataFile openLlmc(const Record &header) {
  header.bytes(0, kLlmcHeaderBytes);
  uint64_t count = header.get<uint32_t>(8);
  uint64_t bytes = header.file.size() - kLlmcHeaderBytes;
  bool isWide = header.get<int32_t>(0) == kLlamaMagic || bytes == 4 * count;
  if (bytes != count * (isWide ? 4 : 2))
    fail(header.path, " is cut off or too long: its llm.c header counts ",
         count, " tokens, but ", bytes, " bytes follow");
  DataFile file =
      makeTokens(header.path, isWide ? U32 : U16, kLlmcHeaderBytes, bytes);
  file.delimiterLeads = true;
  return file;
}

} // namespace

DataFile openTokenFile(const fs::path &path) {
  MappedFile mapped(path);
  Record file{path, mapped.bytes()};
  if (fs::path index = fs::path(path).replace_extension(".idx");
      pathExists(index))
    return openMegatron(file, index);
  if (isLlmc(file))
    return openLlmc(file);
  if (file.file.starts_with("PK\3\4") || file.file.starts_with("\x93NUMPY"))
    fail(path, " was written by torch.save or numpy.save, but a .bin must hold "
               "bare tokens; use array.astype('uint16').tofile(path)");
  if (file.file.size() % 2)
    fail(path, " has an odd number of bytes, but a .bin with no .idx and no "
               "llm.c header must hold uint16 tokens");
  return makeTokens(path, U16, 0, file.file.size());
}

std::vector<int64_t> findEosTokens(std::string_view config) {
  auto json =
      nlohmann::json::parse(config, nullptr, /*allow_exceptions=*/false);
  std::vector<int64_t> tokens;
  // A lone value iterates as a list of itself.
  if (auto entry = json.find("eos_token_id"); entry != json.end())
    for (const nlohmann::json &token : *entry)
      if (token.is_number_integer())
        tokens.push_back(token.get<int64_t>());
  return tokens;
}

} // namespace oslo::runtime
