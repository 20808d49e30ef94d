//===- RowReader.cpp - Reading one rank's part of a row -------------------===//

#include "runtime/feed/RowReader.h"

#include "runtime/execute/Narrow.h"
#include "runtime/support/Hash.h"

#include <algorithm>

namespace oslo::runtime {
namespace {

using program::DType;
using program::Input;
using Origin = BoundFile::Origin;

/// How many elements are converted at a time, on the stack.
constexpr int64_t kChunk = ColumnReader::kMaxElements;

int64_t rowLength(const Input &input) {
  return program::numElements(input.sharding.shape) / input.sharding.shape[0];
}

/// The values of an integer input lie in [first, last], or are `ignored`.
std::pair<int64_t, int64_t> rangeOf(const Input &input) {
  if (input.limit)
    return {0, *input.limit - 1};
  if (input.type == DType::Bool)
    return {0, 1};
  return {INT32_MIN, INT32_MAX};
}

void storeIntegers(std::span<const int64_t> values, DType type,
                   std::byte *destination) {
  if (type == DType::Bool)
    storeAs<bool>(values, destination);
  else
    storeAs<int32_t>(values, destination);
}

uint32_t findInput(const BoundFile &file, Origin origin) {
  return std::ranges::find(file.bindings, origin, &BoundFile::Binding::origin) -
         file.bindings.begin();
}

/// BERT's rule: of the tokens chosen, 80% are masked, 10% are replaced at
/// random and 10% stay. Only they keep their labels.
void drawMasks(const Masking &masking, uint64_t key, std::span<int64_t> tokens,
               std::span<int64_t> labels) {
  for (size_t i = 0; i < tokens.size(); ++i) {
    uint64_t bits = hashIndex(key, i);
    if (labels[i] == kIgnoredLabel ||
        static_cast<double>(bits >> 11) * 0x1p-53 >= masking.rate) {
      labels[i] = kIgnoredLabel;
      continue;
    }
    uint64_t tenth = hashIndex(bits, 0) % 10;
    if (tenth < 8)
      tokens[i] = masking.token;
    else if (tenth == 8)
      tokens[i] = static_cast<int64_t>(hashIndex(bits, 1) % masking.vocabulary);
  }
}

} // namespace

Tile::Tile(const Dataset &dataset, uint32_t input, const program::Mesh &mesh,
           const program::Coordinates &coordinates)
    : input(input) {
  const auto &[shape, localShape, splits] = dataset.inputs.at(input).sharding;
  Shard shard(
      mesh, {withoutRows(shape), withoutRows(localShape), withoutRows(splits)},
      coordinates);
  bytes = shard.size() * byteWidth(dataset.inputs[input].type);
  shard.forEachRun(0, shard.size(), [&](Shard::Run run) {
    runs.push_back({run, run.global + run.length});
  });
  // The disk gives whole pages, so a smaller gap is not worth a call.
  constexpr int64_t kMaxGap = 1024;
  for (size_t i = runs.size(); i-- > 1;)
    if (runs[i].global - runs[i - 1].reach < kMaxGap)
      runs[i - 1].reach = runs[i].reach;
}

RowReader::RowReader(const Dataset &dataset) : dataset(dataset) {
  for (const std::vector<BoundFile> &source : dataset.sources)
    for (const BoundFile &file : source)
      for (size_t input = 0; input < file.bindings.size(); ++input) {
        const auto &[origin, column] = file.bindings[input];
        if (file.header.columns.contains(column))
          columns.add(file.header.columns.at(column));
        if (origin != Origin::Stored)
          tokenRow.resize(rowLength(dataset.inputs[input]));
      }
  otherRow = tokenRow;
}

void RowReader::readIntegers(uint32_t index, const Place &place, int64_t first,
                             std::span<int64_t> values, int64_t reach) {
  const BoundFile &file = place.file;
  const std::string &name = file.bindings[index].column;
  const Input &input = dataset.inputs[index];
  int64_t length = rowLength(input), start = place.row * length;
  columns.read(file.stamp, file.header.columns.at(name), start + first, values,
               start + reach);
  // Positions have a range of their own; the tokens are checked as such.
  if (file.bindings[index].origin == Origin::Positions)
    return;
  auto [least, most] = rangeOf(input);
  for (const int64_t &value : values)
    if (int64_t at = first + (&value - values.data());
        (value < least || value > most) && value != input.ignored)
      fail("row ", place.shownRow + at / length, " of '", name, "' in ",
           file.name(), " holds ", value, " at position ", at % length,
           ", but the model takes values from ", least, " to ", most,
           input.ignored ? concat(", or ", *input.ignored) : "");
}

void RowReader::readRow(uint32_t input, const Place &place,
                        std::span<int64_t> values) {
  for (int64_t done = 0, size = std::ssize(values); done < size; done += kChunk)
    readIntegers(input, place, done,
                 values.subspan(done, std::min(kChunk, size - done)), size);
}

int64_t RowReader::checkValues(const BoundFile &file, uint32_t input,
                               int64_t count) {
  const auto &[origin, name] = file.bindings[input];
  auto column = file.header.columns.find(name);
  count = std::min(count, file.rows * rowLength(dataset.inputs[input]));
  if (name != dataset.inputs[input].name || !isInteger(column->second.type))
    return count;
  // It would be inflated again for each row.
  if (column->second.deflated && column->second.columnMajor)
    return count;
  std::array<int64_t, kChunk> chunk;
  for (int64_t first = 0; first < count; first += kChunk)
    readIntegers(input, {file, 0, 0}, first,
                 std::span(chunk).first(std::min(kChunk, count - first)),
                 count);
  return count;
}

int64_t RowReader::documentStart(const BoundFile &file, int64_t document) {
  const DocumentIndex &index = *file.header.index;
  int64_t sequence = columns.readInteger(
      file.indexStamp, index.firstSequencesOffset + 8 * document);
  // Empty documents may follow the last sequence.
  if (sequence < 0 || sequence >= index.sequences)
    return INT64_MAX;
  return columns.readInteger(file.indexStamp,
                             index.pointersOffset + 8 * sequence) /
         static_cast<int64_t>(
             byteWidth(file.header.columns.begin()->second.type));
}

void RowReader::findPositions(const Place &place,
                              std::span<const int64_t> tokens,
                              std::span<int64_t> positions) {
  const DataFile &header = place.file.header;
  int64_t length = std::ssize(tokens);
  // First 0 at each start of a document, and 1 elsewhere.
  std::ranges::fill(positions, 1);
  positions[0] = 0;
  if (header.index) {
    auto startOf = [&](int64_t document) {
      return documentStart(place.file, document) - place.row * length;
    };
    int64_t document = 0;
    for (int64_t past = header.index->documents; document < past;) {
      int64_t middle = (document + past) / 2;
      if (startOf(middle) <= 0)
        document = middle + 1;
      else
        past = middle;
    }
    for (; document < header.index->documents; ++document) {
      int64_t start = startOf(document);
      if (start < 0 || start >= length)
        break;
      positions[start] = 0;
    }
  } else {
    for (int64_t i = 1; i < length; ++i)
      if (std::ranges::count(dataset.eosTokens,
                             tokens[header.delimiterLeads ? i : i - 1]))
        positions[i] = 0;
  }
  for (int64_t i = 1; i < length; ++i)
    positions[i] *= positions[i - 1] + 1;
}

std::span<const int64_t> RowReader::deriveRow(uint32_t input,
                                              const Place &place) {
  const BoundFile &file = place.file;
  Origin origin = file.bindings[input].origin;
  if (origin == Origin::Ones) {
    std::ranges::fill(otherRow, 1);
    return otherRow;
  }
  if (origin == Origin::MaskedTokens || origin == Origin::MaskedLabels) {
    readRow(findInput(file, Origin::MaskedTokens), place, tokenRow);
    readRow(findInput(file, Origin::MaskedLabels), place, otherRow);
    drawMasks(*file.header.masking, place.maskKey, tokenRow, otherRow);
    return origin == Origin::MaskedTokens ? tokenRow : otherRow;
  }
  readRow(input, place, tokenRow);
  findPositions(place, tokenRow, otherRow);
  if (origin == Origin::DocumentLabels)
    for (size_t i = 0; i < otherRow.size(); ++i)
      otherRow[i] = otherRow[i] == 0 ? kIgnoredLabel : tokenRow[i];
  return otherRow;
}

void RowReader::readStored(const Tile &tile, const Place &place,
                           std::byte *destination) {
  const BoundFile &file = place.file;
  const Column &column =
      file.header.columns.at(file.bindings[tile.input].column);
  const Input &input = dataset.inputs[tile.input];
  int64_t start = place.row * rowLength(input);
  for (const Tile::Run &run : tile.runs)
    for (int64_t done = 0; done < run.length; done += kChunk) {
      int64_t count = std::min(kChunk, run.length - done);
      std::byte *to = destination + (run.local + done) * byteWidth(input.type);
      if (isFloat(column.type)) {
        std::array<float, kChunk> chunk;
        std::span floats(chunk.data(), count);
        columns.read(file.stamp, column, start + run.global + done, floats,
                     start + run.reach);
        storeFloats(floats, input.type, to);
      } else {
        std::array<int64_t, kChunk> chunk;
        std::span integers(chunk.data(), count);
        readIntegers(tile.input, place, run.global + done, integers, run.reach);
        storeIntegers(integers, input.type, to);
      }
    }
}

void RowReader::read(const Tile &tile, const Place &place,
                     std::byte *destination) {
  Origin origin = place.file.bindings[tile.input].origin;
  if (origin == Origin::Stored)
    return readStored(tile, place, destination);
  DType type = dataset.inputs[tile.input].type;
  std::span<const int64_t> row = deriveRow(tile.input, place);
  for (const Tile::Run &run : tile.runs)
    storeIntegers(row.subspan(run.global, run.length), type,
                  destination + run.local * byteWidth(type));
}

void RowReader::read(const Tile &tile, const Sample &sample,
                     std::byte *destination) {
  const BoundFile &file = *--std::ranges::upper_bound(
      dataset.sources[sample.source], sample.row, {}, &BoundFile::firstRow);
  uint64_t key = hashIndex(streamKey(dataset.seed, "mask"), sample.source);
  int64_t row = sample.row - file.firstRow;
  read(tile,
       {file, row, row, hashIndex(hashIndex(key, sample.epoch), sample.row)},
       destination);
}

void RowReader::readStreamed(const Tile &tile, int64_t position, int64_t row,
                             std::byte *destination) {
  read(tile, {*dataset.streamed, position, row}, destination);
}

} // namespace oslo::runtime
