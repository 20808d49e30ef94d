//===- Line.cpp - Short messages over a stream ----------------------------===//
//
// A note is its topic and then one field, which may hold fields of its own. A
// field is a u32 length and that many bytes.
//
//===----------------------------------------------------------------------===//

#include "runtime/launch/Line.h"

#include <array>

namespace oslo::runtime {

static void appendWord(std::string &bytes, uint32_t word) {
  bytes.append(reinterpret_cast<const char *>(&word), sizeof(word));
}

static void appendField(std::string &bytes, std::string_view field) {
  appendWord(bytes, field.size());
  bytes += field;
}

/// Nothing unless a whole one starts `bytes`.
static std::optional<std::string_view> takeField(std::string_view &bytes) {
  uint32_t size = 0;
  if (bytes.size() < sizeof(size))
    return std::nullopt;
  std::memcpy(&size, bytes.data(), sizeof(size));
  if (bytes.size() - sizeof(size) < size)
    return std::nullopt;
  std::string_view field = bytes.substr(sizeof(size), size);
  bytes.remove_prefix(sizeof(size) + size);
  return field;
}

Fields Line::Note::fields(size_t least) const {
  Fields result;
  for (std::string_view rest = bytes; auto field = takeField(rest);)
    result.emplace_back(*field);
  result.resize(std::max(least, result.size()));
  return result;
}

void Line::send(Topic topic, const Fields &fields) {
  std::string bytes;
  for (const std::string &field : fields)
    appendField(bytes, field);
  sendBytes(topic, bytes);
}

void Line::sendBytes(Topic topic, std::string_view bytes) {
  appendWord(unsent, uint32_t(topic));
  appendField(unsent, bytes);
  flush();
}

// A failure is left for `receive` to find, after the peer's last words.
void Line::flush() {
  if (!unsent.empty())
    unsent.erase(
        0, stream.write(as_bytes(std::span(unsent))).value_or(unsent.size()));
}

std::optional<Line::Note> Line::receive() {
  while (true) {
    std::string_view rest = std::string_view(received).substr(consumed);
    if (rest.size() >= sizeof(Topic)) {
      Topic topic{};
      std::memcpy(&topic, rest.data(), sizeof(topic));
      rest.remove_prefix(sizeof(topic));
      if (std::optional<std::string_view> bytes = takeField(rest)) {
        consumed = received.size() - rest.size();
        return Note{topic, *bytes};
      }
    }
    received.erase(0, std::exchange(consumed, 0));
    std::array<char, 1024> piece;
    std::optional<size_t> got =
        stream.read(as_writable_bytes(std::span(piece)));
    isEnded = !got;
    if (got.value_or(0) == 0)
      return std::nullopt;
    received.append(piece.data(), *got);
  }
}

} // namespace oslo::runtime
