//===- PredictionFile.cpp - One file that all ranks write -----------------===//

#include "runtime/inference/PredictionFile.h"

#include "runtime/data/Safetensors.h"
#include "runtime/execute/Narrow.h"
#include "runtime/support/Text.h"

#include <cerrno>
#include <fcntl.h>
#include <unistd.h>

namespace oslo::runtime {

namespace fs = std::filesystem;
using program::DType;

static StoredType storedTypeOf(DType type) {
  if (type == DType::Bool)
    return StoredType::Bool;
  return type == DType::I32 ? StoredType::I64 : StoredType::F32;
}

static uint64_t storedWidthOf(DType type) {
  return type == DType::Bool ? 1 : type == DType::I32 ? 8 : 4;
}

static void checkSpace(const fs::path &path,
                       std::span<const NamedShape> shapes) {
  double bytes = 0;
  for (const NamedShape &tensor : shapes)
    bytes += static_cast<double>(
        storedBytes(tensor.type, tensor.shape).value_or(UINT64_MAX));
  std::error_code error;
  uint64_t available = fs::space(absolute(path).parent_path(), error).available;
  if (!error && bytes > static_cast<double>(available))
    fail("the predictions would take ",
         bytes < 0x1p63 ? formatBytes(static_cast<uint64_t>(bytes))
                        : "over 8 EiB",
         ", but ", formatBytes(available), " are free for ", path,
         "; ask for fewer --outputs, --batches or steps, or choose another "
         "--out");
}

PredictionFile::PredictionFile(const Rank &rank, fs::path path,
                               std::vector<Column> columns, int64_t rows,
                               std::optional<int64_t> steps)
    : rank(rank), path(std::move(path)), columns(std::move(columns)),
      steps(steps.value_or(1)) {
  partial = this->path.parent_path() /
            concat(".", this->path.filename().string(), ".partial");
  std::vector<NamedShape> shapes;
  for (const Column &column : this->columns) {
    std::vector<int64_t> shape{rows};
    if (steps)
      shape.push_back(*steps);
    shape.insert(shape.end(), column.shape.begin(), column.shape.end());
    shapes.push_back({column.name, shape, storedTypeOf(column.type)});
  }
  if (std::error_code ignored; rank.isLeader()) {
    fs::remove(partial, ignored);
    checkSpace(this->path, shapes);
  }
  rank.communicator.barrier();
  SafetensorsLayout layout = layOutSafetensors(shapes, {});
  offsets = layout.offsets;
  if (rank.isLeader())
    File(partial, O_WRONLY | O_CREAT | O_TRUNC).writeAt(0, layout.header);
  share();
}

PredictionFile::~PredictionFile() {
  if (std::error_code ignored; file)
    fs::remove(partial, ignored);
}

uint64_t PredictionFile::offsetOf(const Place &place) const {
  const Column &column = columns[place.column];
  int64_t length = program::numElements(column.shape);
  return offsets[place.column] +
         storedWidthOf(column.type) *
             ((place.row * steps + place.step) * length + place.element);
}

void PredictionFile::write(Place place, std::span<const std::byte> elements) {
  DType type = columns[place.column].type;
  int64_t length = program::numElements(columns[place.column].shape);
  auto count = static_cast<int64_t>(elements.size() / byteWidth(type));
  if (type == DType::I32) {
    integers.resize(count);
    for (int32_t value = 0; int64_t &wide : integers) {
      std::memcpy(&value, elements.data(), sizeof(value));
      elements = elements.subspan(sizeof(value));
      wide = value;
    }
    elements = std::as_bytes(std::span(integers));
  } else if (type == DType::BF16 || type == DType::F16) {
    floats.resize(count);
    loadFloats(elements.data(), type, floats);
    elements = std::as_bytes(std::span(floats));
  }
  unsyncedBytes += elements.size();
  while (!elements.empty()) {
    place.row += place.element / length;
    place.element %= length;
    // Other steps lie between two rows.
    size_t bytes = std::min(
        elements.size(),
        steps == 1 ? SIZE_MAX : (length - place.element) * storedWidthOf(type));
    file->writeAt(offsetOf(place),
                  {reinterpret_cast<const char *>(elements.data()), bytes});
    elements = elements.subspan(bytes);
    place.element = length;
  }
  // One long wait at the end would look like a stall to the other ranks.
  constexpr uint64_t kMaxUnsyncedBytes = uint64_t{1} << 30;
  if (unsyncedBytes > kMaxUnsyncedBytes) {
    file->sync();
    unsyncedBytes = 0;
  }
}

/// A network file system promises no more than that what was written before a
/// close is seen after an open.
void PredictionFile::share() {
  file.reset();
  rank.communicator.barrier();
  file.emplace(partial, O_RDWR);
}

void PredictionFile::read(Place place, int64_t count, DType type,
                          std::byte *destination) {
  auto readInto = [&](void *data) {
    uint64_t bytes = count * storedWidthOf(type), offset = offsetOf(place);
    for (uint64_t done = 0; done < bytes;) {
      ssize_t got =
          ::pread(file->descriptor(), static_cast<char *>(data) + done,
                  bytes - done, static_cast<off_t>(offset + done));
      if (got == 0 || (got < 0 && errno != EINTR))
        fail("cannot read back ", partial, ": ",
             got == 0 ? "what another rank wrote is missing; all ranks must "
                        "see the same folder"
                      : describeErrno(errno));
      done += std::max<ssize_t>(got, 0);
    }
  };
  if (type == DType::Bool || type == DType::F32) {
    readInto(destination);
  } else if (type == DType::I32) {
    integers.resize(count);
    readInto(integers.data());
    storeAs<int32_t, int64_t>(integers, destination);
  } else {
    floats.resize(count);
    readInto(floats.data());
    storeFloats(floats, type, destination);
  }
}

void PredictionFile::finish() {
  file->sync();
  rank.communicator.barrier();
  if (rank.isLeader())
    renameFile(partial, path);
  file.reset();
  rank.communicator.barrier();
}

} // namespace oslo::runtime
