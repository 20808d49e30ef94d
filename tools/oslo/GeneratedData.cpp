//===- GeneratedData.cpp - Data of the shapes of a model's inputs ---------===//

#include "tools/oslo/GeneratedData.h"

#include "runtime/data/Safetensors.h"
#include "tools/support/Files.h"
#include "tools/support/Messages.h"

#include "llvm/Support/EndianStream.h"

#include <random>

using namespace llvm;
using namespace oslo;
using runtime::StoredType;

static runtime::NamedShape getShape(const Column &column, int64_t rows) {
  runtime::NamedShape shape{column.name, {rows}, StoredType::I32};
  append_range(shape.shape, column.row);
  if (column.type != Column::Type::Integer)
    shape.type =
        column.type == Column::Type::Bool ? StoredType::Bool : StoredType::F32;
  return shape;
}

static runtime::SafetensorsLayout layOut(ArrayRef<Column> columns,
                                         int64_t rows) {
  std::vector<runtime::NamedShape> shapes;
  for (const Column &column : columns)
    shapes.push_back(getShape(column, rows));
  return runtime::layOutSafetensors(shapes, {});
}

Error oslo::writeBlankData(const std::filesystem::path &path,
                           ArrayRef<Column> columns) {
  constexpr uint64_t kLargestRow = uint64_t{1} << 40;
  uint64_t bytes = 0;
  for (const Column &column : columns) {
    runtime::NamedShape shape = getShape(column, /*rows=*/1);
    std::optional<uint64_t> size = storedBytes(shape.type, shape.shape);
    if (!size || *size > kLargestRow)
      return makeError("a sample of '{0}' is too large", column.name);
    bytes += *size;
  }
  std::string header = layOut(columns, /*rows=*/1).header;
  if (Error error = writeFile(path, header))
    return error;
  std::error_code code;
  std::filesystem::resize_file(path, header.size() + bytes, code);
  return code ? createFileError(path.string(), code) : Error::success();
}

static void writeRow(const Column &column, std::mt19937_64 &random,
                     support::endian::Writer &writer) {
  constexpr uint64_t kOneIn = 8;
  int64_t size = product_of(column.row, int64_t{1});
  bool isMask = StringRef(column.name).ends_with("mask");
  int64_t length = size - static_cast<int64_t>(random() % (size / 4 + 1));
  for (int64_t index = 0; index < size; ++index) {
    uint64_t bits = random();
    auto integer = static_cast<int64_t>(
        isMask ? index < length
               : bits % std::max<int64_t>(column.limit.value_or(2), 1));
    if (column.ignored && size > 1 && random() % kOneIn == 0)
      integer = *column.ignored;
    if (column.type == Column::Type::Bool)
      writer.write(static_cast<uint8_t>(integer != 0));
    else if (column.type == Column::Type::Integer)
      writer.write(static_cast<int32_t>(integer));
    else // In (0, 1), as probabilities and weights must be.
      writer.write((static_cast<float>(bits >> 48) + 0.5F) * 0x1p-16F);
  }
}

Error oslo::writeRandomData(const std::filesystem::path &path,
                            ArrayRef<Column> columns, int64_t rows,
                            uint64_t seed) {
  runtime::SafetensorsLayout layout = layOut(columns, rows);
  auto order = to_vector(seq(columns.size()));
  std::ranges::sort(order, {}, [&](size_t i) { return layout.offsets[i]; });
  return writeFile(path, [&](raw_ostream &stream) -> Error {
    stream << layout.header;
    std::mt19937_64 random(seed);
    support::endian::Writer writer(stream, endianness::little);
    for (size_t index : order)
      for (int64_t row = 0; row < rows; ++row)
        writeRow(columns[index], random, writer);
    return Error::success();
  });
}
