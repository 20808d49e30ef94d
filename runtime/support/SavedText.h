//===- SavedText.h - Text as people save it ---------------------*- C++ -*-===//
//
// The one way from bytes to text, for the compiler and for planned binaries.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_SUPPORT_SAVEDTEXT_H
#define OSLO_RUNTIME_SUPPORT_SAVEDTEXT_H

#include <filesystem>
#include <string>
#include <string_view>

namespace oslo::runtime {

bool hasByteOrderMark(std::string_view bytes);

/// UTF-8 without a byte order mark, from that or from UTF-16 with one. Other
/// bytes are left for their parser to refuse.
std::string decodeText(std::string_view bytes);

/// A regular file, decoded. Throws `Error` if it is plainly no such text, or
/// is too large.
std::string readText(const std::filesystem::path &path);

/// Likewise, of a file of settings: at most 1 MiB, and it may be a pipe. The
/// error's message calls the file `subject`.
std::string readSmallText(const std::filesystem::path &path,
                          std::string_view subject);

/// Turns comments and trailing commas into spaces, so that positions in a
/// parser's message still hold.
std::string toStrictJson(std::string text);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SUPPORT_SAVEDTEXT_H
