//===- Dataset.cpp - A data file bound to a program's inputs --------------===//

#include "runtime/train/Dataset.h"

#include "runtime/data/DataFile.h"
#include "runtime/program/Mesh.h"
#include "runtime/support/File.h"
#include "runtime/support/Text.h"
#include "runtime/train/Narrow.h"

#include <algorithm>
#include <limits>

namespace oslo::runtime {
namespace {

using program::DType;
using program::Input;

/// Models compute something else when given one of these, so ignoring it would
/// train on the wrong loss. Other tensors, such as row ids, are passed over.
bool changesTheLoss(std::string_view name) {
  constexpr std::array kEndings{"attention_mask", "labels",
                                "input_ids",      "position_ids",
                                "token_type_ids", "inputs_embeds"};
  return std::ranges::any_of(
      kEndings, [&](const char *ending) { return name.ends_with(ending); });
}

std::string listNames(const std::vector<Input> &inputs) {
  std::string names;
  for (const Input &input : inputs)
    names += (names.empty() ? "'" : ", '") + input.name + "'";
  return names;
}

/// How many elements are converted at a time, on the stack.
constexpr int64_t kChunk = 1024;

template <typename T> std::vector<T> rowShape(const std::vector<T> &shape) {
  return {shape.begin() + 1, shape.end()};
}

/// The values of an integer input lie in [first, last], or are `ignored`.
std::pair<int64_t, int64_t> rangeOf(const Input &input) {
  if (input.limit)
    return {0, *input.limit - 1};
  if (input.type == DType::Bool)
    return {0, 1};
  return {std::numeric_limits<int32_t>::min(),
          std::numeric_limits<int32_t>::max()};
}

} // namespace

Dataset::Dataset(const std::vector<Input> &inputs, std::filesystem::path file)
    : path(std::move(file)) {
  if (inputs.empty())
    fail("this program takes no inputs, so it cannot train on ", path);
  TensorMap tensors = openDataFile(path);
  if (auto array = tensors.extract("")) {
    if (inputs.size() != 1)
      fail(path, " holds one array, but this program takes ", listNames(inputs),
           "; give a .safetensors with those, or rebuild with --data ", path);
    tensors[inputs[0].name] = array.mapped();
  }
  for (const Input &input : inputs) {
    auto tensor = tensors.extract(input.name);
    if (!tensor)
      fail(path, " has no '", input.name,
           "', which this program takes; add it, or rebuild with --data ",
           path);
    bind(input, tensor.mapped());
  }
  for (const auto &[name, tensor] : tensors)
    if (changesTheLoss(name))
      fail(path, " holds '", name,
           "', but this program was built to take only ", listNames(inputs),
           "; rebuild with --data ", path);
}

void Dataset::bind(const Input &input, const StoredTensor &tensor) {
  std::vector<int64_t> shape = rowShape(input.sharding.shape);
  if (rowShape(tensor.shape) != shape)
    fail("rows of '", input.name, "' in ", path, " have shape ",
         formatShape(rowShape(tensor.shape)),
         ", but this program was built for ", formatShape(shape),
         "; reshape the data, or build for its shape");
  bool wantsIntegers = input.type == DType::I32 || input.type == DType::Bool;
  if (wantsIntegers != isInteger(tensor.type))
    fail("'", input.name, "' in ", path, " holds ",
         wantsIntegers ? "floats" : "integers", ", but this program takes ",
         wantsIntegers ? "integers" : "floats");
  columns.push_back({&input, tensor, program::numElements(shape)});
}

Shard Dataset::tileOf(uint32_t input, const program::Mesh &mesh,
                      const program::Coordinates &coordinates) const {
  const auto &[shape, localShape, splits] = columns.at(input).input->sharding;
  return {mesh,
          {rowShape(shape), rowShape(localShape), rowShape(splits)},
          coordinates};
}

void Dataset::readIntegers(const Column &column, int64_t first,
                           std::span<int64_t> values) const {
  column.tensor.read(first, values);
  const Input &input = *column.input;
  auto [least, most] = rangeOf(input);
  for (const int64_t &value : values)
    if (int64_t index = first + (&value - values.data());
        (value < least || value > most) && value != input.ignored)
      fail("row ", index / column.rowLength, " of '", input.name, "' in ", path,
           " holds ", value, " at position ", index % column.rowLength,
           ", but the model takes values from ", least, " to ", most,
           input.ignored ? concat(", or ", *input.ignored) : "");
}

void Dataset::convert(const Column &column, int64_t first, int64_t count,
                      std::byte *destination) const {
  DType type = column.input->type;
  if (isFloat(column.tensor.type)) {
    std::array<float, kChunk> chunk;
    std::span floats(chunk.data(), count);
    column.tensor.read(first, floats);
    return storeFloats(floats, type, destination);
  }
  std::array<int64_t, kChunk> chunk;
  std::span integers(chunk.data(), count);
  readIntegers(column, first, integers);
  if (type == DType::Bool)
    storeAs<bool, int64_t>(integers, destination);
  else
    storeAs<int32_t, int64_t>(integers, destination);
}

void Dataset::readTile(uint32_t input, int64_t row, const Shard &tile,
                       std::byte *destination) const {
  const Column &column = columns[input];
  uint64_t width = program::byteWidth(column.input->type);
  std::byte *end = destination;
  auto readRun = [&](Shard::Run run) {
    std::fill(end, destination + run.local * width, std::byte{});
    for (int64_t done = 0; done < run.length; done += kChunk)
      convert(column, row * column.rowLength + run.global + done,
              std::min(kChunk, run.length - done),
              destination + (run.local + done) * width);
    end = destination + (run.local + run.length) * width;
  };
  tile.forEachRun(0, tile.size(), std::ref(readRun));
  std::fill(end, destination + tile.size() * width, std::byte{});
}

void Dataset::checkLeadingRows() const {
  constexpr int64_t kMaxValues = int64_t{1} << 24;
  std::array<int64_t, kChunk> chunk;
  for (const Column &column : columns) {
    if (!isInteger(column.tensor.type))
      continue;
    int64_t end = std::min(rows() * column.rowLength, kMaxValues);
    for (int64_t first = 0; first < end; first += kChunk)
      readIntegers(column, first,
                   std::span(chunk).first(std::min(kChunk, end - first)));
    column.tensor.file->dropPages();
  }
}

} // namespace oslo::runtime
