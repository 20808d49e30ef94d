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

std::vector<int64_t> rowShape(const std::vector<int64_t> &shape) {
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
  size_t length = program::numElements(shape);
  columns.push_back({&input, tensor,
                     std::vector<int64_t>(wantsIntegers ? length : 0),
                     std::vector<float>(wantsIntegers ? 0 : length)});
}

uint64_t Dataset::rowBytes(uint32_t input) const {
  const Column &column = columns.at(input);
  return (column.integers.size() + column.floats.size()) *
         program::byteWidth(column.input->type);
}

void Dataset::readIntegers(Column &column, int64_t row) const {
  column.tensor.read(row * std::ssize(column.integers), column.integers);
  const Input &input = *column.input;
  auto [first, last] = rangeOf(input);
  for (const int64_t &value : column.integers)
    if ((value < first || value > last) && value != input.ignored)
      fail("row ", row, " of '", input.name, "' in ", path, " holds ", value,
           " at position ", &value - column.integers.data(),
           ", but the model takes values from ", first, " to ", last,
           input.ignored ? concat(", or ", *input.ignored) : "");
}

void Dataset::readRow(uint32_t input, int64_t row, std::byte *destination) {
  Column &column = columns[input];
  DType type = column.input->type;
  if (isFloat(column.tensor.type)) {
    column.tensor.read(row * std::ssize(column.floats), column.floats);
    storeFloats(column.floats, type, destination);
    return;
  }
  readIntegers(column, row);
  if (type == DType::Bool)
    storeAs<bool, int64_t>(column.integers, destination);
  else
    storeAs<int32_t, int64_t>(column.integers, destination);
}

void Dataset::checkLeadingRows() {
  constexpr int64_t kMaxValues = int64_t{1} << 24;
  for (Column &column : columns) {
    if (column.integers.empty())
      continue;
    int64_t end = std::min(rows(), kMaxValues / std::ssize(column.integers));
    for (int64_t row = 0; row < end; ++row)
      readIntegers(column, row);
    column.tensor.file->dropPages();
  }
}

} // namespace oslo::runtime
