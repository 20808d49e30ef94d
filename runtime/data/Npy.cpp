//===- Npy.cpp - NumPy's array files --------------------------------------===//

#include "runtime/data/Npy.h"

#include "runtime/support/File.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <charconv>
#include <cstring>

namespace oslo::runtime {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

/// Reads a header such as
/// `{'descr': '<i4', 'fortran_order': False, 'shape': (2, 3), }`.
class HeaderParser {
public:
  HeaderParser(const std::string &subject, std::string_view header)
      : subject(subject), header(header) {}

  void parseInto(StoredTensor &tensor) {
    seek("descr");
    parseType(tensor);
    seek("fortran_order");
    tensor.columnMajor = accept("True");
    expect(tensor.columnMajor || accept("False"));
    seek("shape");
    expect(accept("("));
    while (!accept(")")) {
      tensor.shape.push_back(parseSize());
      expect(tensor.shape.size() <= kMaxStoredRank);
      expect(accept(",") || rest.starts_with(")"));
    }
  }

private:
  void expect(bool condition) const {
    if (!condition)
      fail(subject,
           " has a malformed .npy header; save it again with numpy.save");
  }

  void skipSpaces() {
    rest.remove_prefix(std::min(rest.find_first_not_of(' '), rest.size()));
  }

  bool accept(std::string_view token) {
    skipSpaces();
    if (!rest.starts_with(token))
      return false;
    rest.remove_prefix(token.size());
    return true;
  }

  bool acceptQuote() { return accept("'") || accept("\""); }

  /// Moves to the value of `key`.
  void seek(std::string_view key) {
    size_t position = header.find(key);
    expect(position != std::string_view::npos);
    rest = header.substr(position + key.size());
    expect(acceptQuote() && accept(":"));
  }

  int64_t parseSize() {
    int64_t size = 0;
    auto [stop, error] =
        std::from_chars(rest.data(), rest.data() + rest.size(), size);
    expect(error == std::errc());
    rest.remove_prefix(stop - rest.data());
    return size;
  }

  void parseType(StoredTensor &tensor) {
    using enum StoredType;
    static const std::map<std::string_view, StoredType> types{
        {"b1", Bool}, {"u1", U8},  {"i1", I8},  {"u2", U16},
        {"i2", I16},  {"u4", U32}, {"i4", I32}, {"u8", U64},
        {"i8", I64},  {"f2", F16}, {"f4", F32}, {"f8", F64}};
    if (!acceptQuote())
      fail(subject,
           " holds records, but an array of integers or floats is needed");
    tensor.bigEndian = accept(">");
    expect(tensor.bigEndian || accept("<") || accept("|") || accept("="));
    std::string_view name = rest.substr(0, rest.find_first_of("'\""));
    auto type = types.find(name);
    if (type == types.end())
      fail(subject, " holds elements of type '", name.substr(0, 16),
           "', but an array of integers or floats is needed");
    tensor.type = type->second;
  }

  const std::string &subject;
  std::string_view header, rest;
};

} // namespace

StoredTensor parseNpy(const std::string &subject, std::string_view bytes,
                      uint64_t size) {
  StoredTensor tensor;
  if (!bytes.starts_with(kMagic))
    fail(subject, " is not a .npy file; save the array with numpy.save");
  auto take = [&](uint64_t count) {
    if (std::min(bytes.size(), size) - tensor.offset < count)
      fail(subject, " is cut off inside its header");
    tensor.offset += count;
    return bytes.substr(tensor.offset - count, count);
  };

  take(kMagic.size());
  int version = static_cast<uint8_t>(take(2)[0]);
  if (version < 1 || version > 3)
    fail(subject, " has .npy version ", version, ", but only 1 to 3 are known");
  std::string_view length = take(version == 1 ? 2 : 4);
  uint32_t headerBytes = 0;
  std::memcpy(&headerBytes, length.data(), length.size());
  if (headerBytes > kMaxNpyHeaderBytes)
    fail(subject, " has a header of ", headerBytes, " bytes, but at most ",
         kMaxNpyHeaderBytes, " are read; save it again with numpy.save");
  HeaderParser(subject, take(headerBytes)).parseInto(tensor);

  std::optional<uint64_t> needed = storedBytes(tensor.type, tensor.shape);
  if (!needed)
    fail(subject, " has the impossible shape ", formatShape(tensor.shape));
  if (uint64_t found = size - tensor.offset; found != *needed)
    fail(subject, found < *needed ? " is cut off" : " is too long", ": shape ",
         formatShape(tensor.shape), " takes ", *needed, " bytes, but it holds ",
         found);
  return tensor;
}

StoredTensor openNpy(const std::filesystem::path &path) {
  auto file = std::make_shared<const MappedFile>(path);
  StoredTensor tensor =
      parseNpy(concat(path), file->bytes(), file->bytes().size());
  tensor.file = std::move(file);
  return tensor;
}

} // namespace oslo::runtime
