//===- SeededTensor.cpp - Random numbers in ordinary memory ---------------===//

#include "runtime/selftest/SeededTensor.h"

#include "runtime/support/Float16.h"
#include "runtime/support/Hash.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

namespace oslo::runtime::selftest {

using program::DType;

/// A prime number of pages.
static constexpr uint64_t kPeriodBytes = uint64_t{1021} * 4096;

template <typename T> static void store(std::byte *to, T value) {
  std::memcpy(to, &value, sizeof(T));
}

template <typename T> static T load(const std::byte *data, int64_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof(T), sizeof(T));
  return value;
}

static void drawElement(std::byte *to, DType type, Signs signs, uint64_t bits) {
  float real = 0.25F + static_cast<float>(bits >> 40) * 0x1p-24F;
  if (signs == Signs::Mixed && bits % 2)
    real = -real;
  switch (type) {
  case DType::F32:
    return store(to, real);
  case DType::BF16:
    return store(to, BFloat16(real));
  case DType::F16:
    return store(to, Float16(real));
  case DType::I32:
    // Of 0 to 16 bits, so as to serve as masks, and as tokens of any
    // vocabulary. Kernels ignore a position outside their table.
    return store(to, static_cast<int32_t>((bits >> 48) >> (bits % 17)));
  case DType::Bool:
    return store(to, static_cast<uint8_t>(bits % 2));
  }
}

double loadElement(const std::byte *data, DType type, int64_t index) {
  if (type == DType::F32)
    return load<float>(data, index);
  if (type == DType::BF16)
    return static_cast<float>(load<BFloat16>(data, index));
  if (type == DType::F16)
    return static_cast<float>(load<Float16>(data, index));
  return type == DType::I32 ? load<int32_t>(data, index)
                            : load<uint8_t>(data, index);
}

/// Maps one file many times over, each a copy on write.
static std::shared_ptr<std::byte> repeat(std::span<const std::byte> pattern,
                                         uint64_t bytes) {
  constexpr int kAccess = PROT_READ | PROT_WRITE;
  constexpr int kFlags = MAP_PRIVATE | MAP_NORESERVE;
  uint64_t length = bytes + kPeriodBytes;
  void *start = ::mmap(nullptr, length, kAccess, kFlags | MAP_ANONYMOUS, -1, 0);
  int file = ::memfd_create("self-test", MFD_CLOEXEC);
  bool isMapped =
      start != MAP_FAILED &&
      ::write(file, pattern.data(), pattern.size()) == std::ssize(pattern);
  auto *data = static_cast<std::byte *>(start);
  for (uint64_t at = 0; isMapped && at < bytes; at += kPeriodBytes)
    isMapped = ::mmap(data + at, pattern.size(), kAccess, kFlags | MAP_FIXED,
                      file, 0) != MAP_FAILED;
  if (!isMapped)
    fail("cannot map ", formatBytes(bytes),
         " for the self-test: ", describeErrno(errno));
  ::close(file);
  return {data, [length](std::byte *mapped) { ::munmap(mapped, length); }};
}

SeededTensor::SeededTensor(program::TensorType type, Signs signs, uint64_t seed)
    : type(type), pattern(std::min(bytes(), kPeriodBytes)) {
  uint64_t key = streamKey(seed, "self-test");
  for (uint64_t at = 0; at < pattern.size(); at += byteWidth(type.element))
    drawElement(&pattern[at], type.element, signs, hashIndex(key, at));
  mapping = repeat(pattern, bytes());
}

double SeededTensor::operator[](int64_t index) const {
  return loadElement(data(), type.element, index);
}

bool SeededTensor::hasChanged(int64_t index) const {
  uint64_t width = byteWidth(type.element), at = index * width;
  return std::memcmp(data() + at, &pattern[at % kPeriodBytes], width) != 0;
}

} // namespace oslo::runtime::selftest
