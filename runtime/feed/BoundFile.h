//===- BoundFile.h - How one data file supplies each input ------*- C++ -*-===//

#ifndef OSLO_RUNTIME_FEED_BOUNDFILE_H
#define OSLO_RUNTIME_FEED_BOUNDFILE_H

#include "runtime/data/DataFile.h"
#include "runtime/data/OpenFiles.h"
#include "runtime/program/Program.h"

namespace oslo::runtime {

/// The label that transformers leaves out of a loss.
inline constexpr int64_t kIgnoredLabel = -100;

struct BindingRules {
  std::span<const program::Input> inputs;
  /// A file may hold these too.
  std::span<const program::Input> trainingInputs;
  /// The value of --data, for messages.
  std::string spec;
  /// Whether rows of bare tokens get the other inputs as a token file does.
  bool derivesForRows;
  bool hasEosTokens, ignoresLabels;
};

struct BoundFile {
  enum class Origin : uint8_t {
    Stored,
    Ones,
    /// Of each token in its document, or in the part that the row holds.
    Positions,
    /// The tokens, but none is predicted from another document.
    DocumentLabels,
    /// Stored, and then changed by `DataFile::masking`.
    MaskedTokens,
    MaskedLabels,
  };
  struct Binding {
    Origin origin = Origin::Stored;
    /// Its own, or that of the tokens which it is made from.
    std::string column = {};
  };

  /// Fails unless the file holds what the inputs need.
  BoundFile(DataFile file, const BindingRules &rules);

  void stampFiles(uint64_t sampleBytes);
  bool splitsAtEos() const;
  /// For messages.
  std::string name() const;

  DataFile header;
  FileStamp stamp, indexStamp;
  /// For each input.
  std::vector<Binding> bindings;
  /// The first counts in its source.
  int64_t firstRow = 0, rows = 0;
};

/// Of a shape, or of anything else for each dimension.
template <typename T> std::vector<T> withoutRows(const std::vector<T> &shape) {
  return {shape.begin() + 1, shape.end()};
}

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_FEED_BOUNDFILE_H
