//===- Npz.cpp - NumPy's archives of arrays -------------------------------===//

#include "runtime/data/Npz.h"

#include "runtime/data/Inflater.h"
#include "runtime/data/Npy.h"
#include "runtime/data/Record.h"
#include "runtime/support/File.h"

#include <utility>

// libzip does not tell where a member lies, which reading it in place needs.

namespace oslo::runtime {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4", kEntry = "PK\1\2",
                           kEnd = "PK\5\6", kEnd64 = "PK\6\6",
                           kEnd64Locator = "PK\6\7";
constexpr uint16_t kStored = 0, kDeflated = 8, kZip64Field = 1;
constexpr uint64_t kMaxCommentBytes = 0xFFFF, kEndBytes = 22;
/// With the magic, the version and the length.
constexpr uint64_t kMaxNpyStartBytes = kMaxNpyHeaderBytes + 12;

void expectSignature(const Record &record, std::string_view signature) {
  if (record.bytes(0, signature.size()) != signature)
    fail(record.path, " is damaged: no zip header starts at byte ",
         record.start);
}

struct Directory {
  uint64_t entries, offset;
};

Directory findDirectory(const Record &zip) {
  uint64_t tail = std::min(zip.file.size(), kMaxCommentBytes + kEndBytes);
  size_t found = zip.file.substr(zip.file.size() - tail).rfind(kEnd);
  if (found == std::string_view::npos)
    fail(zip.path, zip.file.starts_with(kLocalHeader)
                       ? " is cut off: its list of members is missing"
                       : " is not a .npz file; save the arrays with "
                         "numpy.savez");
  Record end = zip.at(zip.file.size() - tail + found);
  constexpr uint64_t kLocatorBytes = 20;
  Record locator = zip.at(end.start - kLocatorBytes);
  if (end.start < kLocatorBytes || locator.bytes(0, 4) != kEnd64Locator)
    return {end.get<uint16_t>(10), end.get<uint32_t>(16)};
  Record end64 = zip.at(locator.get<uint64_t>(8));
  expectSignature(end64, kEnd64);
  return {end64.get<uint64_t>(32), end64.get<uint64_t>(48)};
}

struct Member {
  std::string_view name;
  uint16_t method;
  bool isEncrypted;
  /// A stored member has `storedBytes` too.
  Deflated extent;
};

/// Moves `entry` on to the next.
Member takeMember(Record &entry) {
  expectSignature(entry, kEntry);
  constexpr uint64_t kEntryBytes = 46, kLocalHeaderBytes = 30;
  uint64_t nameBytes = entry.get<uint16_t>(28);
  Member member{entry.bytes(kEntryBytes, nameBytes),
                entry.get<uint16_t>(10),
                (entry.get<uint16_t>(8) & 1) != 0,
                {.offset = entry.get<uint32_t>(42),
                 .storedBytes = entry.get<uint32_t>(20),
                 .bytes = entry.get<uint32_t>(24),
                 .crc = entry.get<uint32_t>(16)}};
  Deflated &extent = member.extent;
  uint64_t field = kEntryBytes + nameBytes;
  uint64_t fieldsEnd = field + entry.get<uint16_t>(30);
  for (; field < fieldsEnd; field += 4 + entry.get<uint16_t>(field + 2)) {
    if (entry.get<uint16_t>(field) != kZip64Field)
      continue;
    // It holds only the numbers that 32 bits could not.
    uint64_t next = field + 4;
    for (uint64_t *number :
         {&extent.bytes, &extent.storedBytes, &extent.offset})
      if (*number == UINT32_MAX)
        *number = entry.get<uint64_t>(std::exchange(next, next + 8));
  }
  entry.start += fieldsEnd + entry.get<uint16_t>(32);

  Record local = entry.at(extent.offset);
  expectSignature(local, kLocalHeader);
  extent.offset +=
      kLocalHeaderBytes + local.get<uint16_t>(26) + local.get<uint16_t>(28);
  return member;
}

Column openMember(const Record &zip, const Member &member) {
  std::string subject = concat("'", member.name, "' in ", zip.path);
  if (member.isEncrypted ||
      (member.method != kStored && member.method != kDeflated))
    fail(subject, " is encrypted, or compressed but not with deflate; save it "
                  "with numpy.savez or numpy.savez_compressed");
  const Deflated &extent = member.extent;
  std::string_view stored = zip.bytes(extent.offset, extent.storedBytes);
  if (member.method == kDeflated) {
    // Deflate cannot do better than 1,032 to 1.
    if (extent.bytes / 1032 > extent.storedBytes)
      fail(subject, " is damaged: ", extent.storedBytes, " bytes cannot hold ",
           extent.bytes);
    return {parseNpy(subject, inflateStart(subject, stored, kMaxNpyStartBytes),
                     extent.bytes),
            extent};
  }
  Column column{parseNpy(subject, stored, stored.size()), std::nullopt};
  column.offset += extent.offset;
  return column;
}

} // namespace

DataFile openNpz(const std::filesystem::path &path) {
  MappedFile mapped(path);
  Record zip{path, mapped.bytes()};
  Directory directory = findDirectory(zip);
  Record entry = zip.at(directory.offset);
  DataFile file{path};
  for (uint64_t i = 0; i < directory.entries; ++i) {
    Member member = takeMember(entry);
    constexpr std::string_view kSuffix = ".npy";
    if (!member.name.ends_with(kSuffix))
      continue;
    std::string name(member.name, 0, member.name.size() - kSuffix.size());
    // What numpy.savez calls an array that it was given without a name.
    if (directory.entries == 1 && name == "arr_0")
      name.clear();
    file.columns[name] = openMember(zip, member);
  }
  return file;
}

} // namespace oslo::runtime
