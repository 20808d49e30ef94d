//===- RowReader.h - Reading one rank's part of a row -----------*- C++ -*-===//

#ifndef OSLO_RUNTIME_FEED_ROWREADER_H
#define OSLO_RUNTIME_FEED_ROWREADER_H

#include "runtime/data/ColumnReader.h"
#include "runtime/execute/Shard.h"
#include "runtime/feed/Dataset.h"

namespace oslo::runtime {

/// The part of each row of an input that one rank holds.
struct Tile {
  struct Run : Shard::Run {
    /// Where the runs end that lie near enough to be fetched with this one.
    int64_t reach;
  };

  Tile(const Dataset &dataset, uint32_t input, const program::Mesh &mesh,
       const program::Coordinates &coordinates);

  uint32_t input;
  /// With padding.
  uint64_t bytes;
  std::vector<Run> runs;
};

/// For one thread. After construction it allocates nothing.
class RowReader {
public:
  explicit RowReader(const Dataset &dataset);

  /// Writes a tile in the input's type, and leaves its padding alone. Fails on
  /// a value outside the input's range.
  void read(const Tile &tile, const Sample &sample, std::byte *destination);
  /// Likewise, from a stream's present batch. `row` is for messages.
  void readStreamed(const Tile &tile, int64_t position, int64_t row,
                    std::byte *destination);
  /// Call it between batches.
  void forget() { columns.forget(); }

  /// Checks the range of up to `count` first values. Gives how many it passed.
  int64_t checkValues(const BoundFile &file, uint32_t input, int64_t count);

private:
  struct Place {
    const BoundFile &file;
    /// In the file, and as the user knows it.
    int64_t row, shownRow;
    uint64_t maskKey = 0;
  };

  void read(const Tile &tile, const Place &place, std::byte *destination);
  void readStored(const Tile &tile, const Place &place, std::byte *destination);
  /// `first` and `reach` count from the start of the row, and may pass its end.
  void readIntegers(uint32_t input, const Place &place, int64_t first,
                    std::span<int64_t> values, int64_t reach);
  void readRow(uint32_t input, const Place &place, std::span<int64_t> values);
  std::span<const int64_t> deriveRow(uint32_t input, const Place &place);
  void findPositions(const Place &place, std::span<const int64_t> tokens,
                     std::span<int64_t> positions);
  int64_t documentStart(const BoundFile &file, int64_t document);

  const Dataset &dataset;
  ColumnReader columns;
  /// Whole rows: the tokens, and their positions or labels.
  std::vector<int64_t> tokenRow, otherRow;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_FEED_ROWREADER_H
