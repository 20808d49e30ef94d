//===- WholeTensor.cpp - A tensor, wherever its bytes lie -----------------===//

#include "runtime/checkpoint/WholeTensor.h"

#include "runtime/program/Mesh.h"
#include "runtime/support/File.h"
#include "runtime/support/Float16.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace oslo::runtime {
namespace {

constexpr uint64_t kStreamBytes = uint64_t{4} << 20;
constexpr int64_t kConvertedAtOnce = 4096;

/// Keeps only the pages near the last read resident.
class Window {
public:
  void copy(const MappedFile &file, uint64_t offset, uint64_t count,
            char *bytes) {
    if (offset < start || offset > start + kStreamBytes) {
      file.dropPages();
      start = offset;
    }
    std::memcpy(bytes, file.bytes().data() + offset, count);
  }

private:
  uint64_t start = 0;
};

template <typename To> void round(std::span<const float> values, char *bytes) {
  for (float value : values) {
    To rounded;
    if constexpr (std::is_integral_v<To>)
      rounded = std::llround(value);
    else
      rounded = To(value);
    bytes = std::copy_n(reinterpret_cast<char *>(&rounded), sizeof(To), bytes);
  }
}

} // namespace

int64_t WholeTensor::size() const { return program::numElements(shape); }

void WholeTensor::read(int64_t first, std::span<float> values) const {
  if (type == StoredType::F32)
    return copy(first, std::ssize(values),
                reinterpret_cast<char *>(values.data()));
  std::array<char, kConvertedAtOnce * sizeof(double)> bytes;
  std::array<double, kConvertedAtOnce> wide;
  for (int64_t done = 0; done < std::ssize(values); done += kConvertedAtOnce) {
    int64_t count = std::min(kConvertedAtOnce, std::ssize(values) - done);
    copy(first + done, count, bytes.data());
    convertElements(type, bytes.data(), std::span(wide).first(count));
    std::copy_n(wide.begin(), count, values.begin() + done);
  }
}

void WholeTensor::stream(
    const std::function<void(std::string_view)> &take) const {
  auto atOnce = int64_t(kStreamBytes / elementBytes());
  std::string bytes;
  for (int64_t first = 0; first < size(); first += atOnce) {
    int64_t count = std::min(atOnce, size() - first);
    bytes.resize(count * elementBytes());
    copy(first, count, bytes.data());
    take(bytes);
  }
}

WholeTensors wrapTensors(const TensorMap &tensors) {
  std::map<const MappedFile *, std::shared_ptr<Window>> windows;
  WholeTensors wrapped;
  for (const auto &[name, stored] : tensors) {
    std::shared_ptr<Window> &window = windows[stored.file.get()];
    if (!window)
      window = std::make_shared<Window>();
    auto copy = [stored, window](int64_t first, int64_t count, char *bytes) {
      uint64_t width = storedBytes(stored.type, {}).value();
      window->copy(*stored.file, stored.offset + first * width, count * width,
                   bytes);
    };
    wrapped[name] = {stored.type, stored.shape, stored.isComplex, copy};
  }
  return wrapped;
}

WholeTensor computeTensor(StoredType type, std::vector<int64_t> shape,
                          bool isComplex, ElementReader source) {
  auto store = type == StoredType::BF16  ? round<BFloat16>
               : type == StoredType::F16 ? round<Float16>
               : type == StoredType::I64 ? round<int64_t>
                                         : round<float>;
  auto copy = [store, source = std::move(source)](int64_t first, int64_t count,
                                                  char *bytes) {
    std::vector<float> values(count);
    source(first, values);
    store(values, bytes);
  };
  return {type, std::move(shape), isComplex, copy};
}

} // namespace oslo::runtime
