//===- EventFile.cpp - The log as TensorBoard reads it --------------------===//

#include "runtime/log/EventFile.h"

#include "runtime/support/Checksum.h"
#include "runtime/support/Text.h"

#include <bit>
#include <fcntl.h>
#include <iomanip>

namespace oslo::runtime {

namespace fs = std::filesystem;

namespace {

// The numbers of the fields in TensorBoard's event.proto and summary.proto.
constexpr int kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5,
              kSessionLog = 7;
constexpr int kSummaryValue = 1, kTag = 1, kSimpleValue = 2;
constexpr int kSessionStatus = 1, kSessionStart = 1;

enum WireType : uint8_t { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };

void addVarint(std::string &message, uint64_t number) {
  for (; number >= 0x80; number >>= 7)
    message += static_cast<char>(number | 0x80);
  message += static_cast<char>(number);
}

template <typename T> void addRaw(std::string &message, T number) {
  message.append(reinterpret_cast<const char *>(&number), sizeof(number));
}

std::string &addKey(std::string &message, int field, WireType type) {
  addVarint(message, field << 3 | type);
  return message;
}

void addBytes(std::string &message, int field, std::string_view bytes) {
  addVarint(addKey(message, field, Delimited), bytes.size());
  message += bytes;
}

/// As a TFRecord stores it.
uint32_t maskedCrc(std::string_view bytes) {
  return std::rotr(checksum(bytes), 15) + 0xa282ead8;
}

constexpr std::string_view kPrefix = "events.out.tfevents.", kSuffix = ".oslo";

std::optional<uint32_t> numberOf(const fs::path &file) {
  std::string stem = file.stem();
  if (file.extension() != kSuffix || !stem.starts_with(kPrefix))
    return std::nullopt;
  return parseNumber<uint32_t>(stem.substr(kPrefix.size()));
}

/// Readers go by the order of the names. The usual time in them would not do:
/// a run may resume within a second, or on a machine whose clock is behind.
fs::path nameNextFile(const fs::path &folder) {
  fs::create_directories(folder);
  uint32_t last = 0;
  for (const fs::path &file : fs::directory_iterator(folder))
    last = std::max(last, numberOf(file).value_or(0));
  return folder /
         concat(kPrefix, std::setfill('0'), std::setw(6), last + 1, kSuffix);
}

} // namespace

EventFile::EventFile(const fs::path &folder, int64_t stepsDone, double time)
    : file(nameNextFile(folder), O_WRONLY | O_CREAT | O_EXCL) {
  constexpr size_t kLongRecord = 4096;
  for (std::string *buffer : {&value, &summary, &event, &record})
    buffer->reserve(kLongRecord);
  write(/*step=*/0, time, kFileVersion, "brain.Event:2");
  addVarint(addKey(value, kSessionStatus, Varint), kSessionStart);
  write(stepsDone + 1, time, kSessionLog, value);
}

void EventFile::append(int64_t step, double time,
                       std::span<const Field> fields) {
  summary.clear();
  for (const Field &field : fields) {
    if (field.key == "step" || field.key == "time" ||
        !std::isfinite(field.value))
      continue;
    value.clear();
    addBytes(value, kTag, field.key);
    addRaw(addKey(value, kSimpleValue, Fixed32),
           static_cast<float>(field.value));
    addBytes(summary, kSummaryValue, value);
  }
  write(step, time, kSummary, summary);
}

void EventFile::write(int64_t step, double time, int field,
                      std::string_view content) {
  event.clear();
  addRaw(addKey(event, kWallTime, Fixed64), time);
  addVarint(addKey(event, kStep, Varint), step);
  addBytes(event, field, content);

  record.clear();
  addRaw(record, uint64_t{event.size()});
  addRaw(record, maskedCrc(record));
  record += event;
  addRaw(record, maskedCrc(event));
  file.writeAt(size, record);
  size += record.size();
}

void EventFile::removeAll(const fs::path &folder) {
  std::error_code absent;
  for (const fs::path &file : fs::directory_iterator(folder, absent))
    if (numberOf(file))
      fs::remove(file);
}

} // namespace oslo::runtime
