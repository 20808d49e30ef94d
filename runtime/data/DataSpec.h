//===- DataSpec.h - The files that --data names -----------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_DATA_DATASPEC_H
#define OSLO_RUNTIME_DATA_DATASPEC_H

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace oslo::runtime {

struct SourceSpec {
  /// A file, a folder, a glob, or the prefix of Megatron's .bin and .idx.
  std::string pattern;
  std::optional<double> weight;
};

/// "A,B" joins sources, and "A:0.7,B:0.3" blends them. A path that exists is
/// taken as it is. All sources have a weight, or none. Throws `Error`.
std::vector<SourceSpec> parseDataSpec(const std::string &text);
std::string formatDataSpec(std::span<const SourceSpec> sources);

/// The path itself, or else the visible files of a folder or a glob, with the
/// numbers in their names in rising order. Throws `Error` if there are none.
std::vector<std::filesystem::path> expandPattern(const std::string &pattern);

/// Whether it takes a tokenizer to read, by its name.
bool isTextFile(const std::filesystem::path &path);

/// Those files of `expandPattern` that hold arrays or tokens; failing that,
/// those that hold text. Throws `Error` if there are none.
std::vector<std::filesystem::path> listShards(const std::string &pattern);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_DATA_DATASPEC_H
