//===- PlannedBinary.cpp - A runtime with its program ---------------------===//

#include "runtime/program/PlannedBinary.h"

#include "runtime/program/Serialization.h"
#include "runtime/support/File.h"
#include "runtime/support/Hash.h"
#include "runtime/support/Text.h"

#include <cstring>

namespace oslo::program {
namespace {

constexpr std::array<char, 8> kMagic{'O', 'S', 'L', 'O', 'P', 'R', 'O', 'G'};

struct Trailer {
  uint64_t programBytes;
  uint64_t checksum;
  std::array<char, 8> magic;
};

} // namespace

const char *runtimeExecutableName(Target target) {
  return target == Target::Cpu ? "oslo-runtime-cpu" : "oslo-runtime-cuda";
}

void writePlannedBinary(const std::filesystem::path &runtimeExecutable,
                        const Program &program,
                        const std::filesystem::path &output) {
  std::string payload = serialize(program);
  Trailer trailer{payload.size(), runtime::hashBytes(payload), kMagic};
  std::string binary(runtime::MappedFile(runtimeExecutable).bytes());
  binary += payload;
  binary.append(reinterpret_cast<const char *>(&trailer), sizeof(trailer));
  runtime::writeFileAtomically(output, binary, /*mode=*/0755);
}

std::optional<Program> readPlannedBinary(const std::filesystem::path &binary) {
  auto file = std::make_shared<const runtime::MappedFile>(binary);
  std::string_view bytes = file->bytes();
  Trailer trailer{};
  if (bytes.size() < sizeof(trailer))
    return std::nullopt;
  std::memcpy(&trailer, bytes.data() + bytes.size() - sizeof(trailer),
              sizeof(trailer));
  if (trailer.magic != kMagic)
    return std::nullopt;
  bytes.remove_suffix(sizeof(trailer));
  if (trailer.programBytes <= bytes.size()) {
    bytes.remove_prefix(bytes.size() - trailer.programBytes);
    if (runtime::hashBytes(bytes) == trailer.checksum) {
      Program program = deserialize(bytes, file);
      file->dropPages();
      return program;
    }
  }
  runtime::fail("the program in this binary does not match its checksum; copy "
                "or build it again");
}

} // namespace oslo::program
