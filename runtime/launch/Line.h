//===- Line.h - Short messages over a stream --------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_LAUNCH_LINE_H
#define OSLO_RUNTIME_LAUNCH_LINE_H

#include "runtime/launch/Socket.h"

#include <cstring>
#include <string_view>

namespace oslo::runtime {

using Fields = std::vector<std::string>;

enum class Topic : uint32_t {
  /// From the hub: its name. From a rank, in answer: its host.
  Hello,
  /// A `Heartbeat`, which the hub sends back with its own `isStopping`.
  Beat,
  /// Names and values in turn. The hub answers when all ranks have sent the
  /// same.
  Agree,
  /// A key and its value: from a rank to publish it, from the hub for `Want`.
  Value,
  Want,
  /// A rank's exit status. The hub answers when all have sent theirs.
  Finish,
  /// An exit status and a message, in either direction.
  Fail,
  /// From a launcher to one host, on its standard input.
  Start,
};

/// It never blocks, and once it has carried a beat, beats allocate nothing.
class Line {
public:
  struct Note {
    Topic topic;
    /// Valid until the next `receive`.
    std::string_view bytes;

    /// At least `least`, padded with empty ones.
    Fields fields(size_t least = 0) const;
    template <typename T> T as() const {
      T value{};
      std::memcpy(&value, bytes.data(), std::min(sizeof(T), bytes.size()));
      return value;
    }
  };

  explicit Line(Socket socket) : stream(std::move(socket)) {}

  const Socket &socket() const { return stream; }

  void send(Topic topic, const Fields &fields = {});
  template <typename T> void sendValue(Topic topic, const T &value) {
    sendBytes(topic, {reinterpret_cast<const char *>(&value), sizeof(value)});
  }
  /// Passes on what the stream had no room for.
  void flush();

  /// The next whole note, if one has come.
  std::optional<Note> receive();
  /// Whether `receive` has found that no more will come.
  bool hasEnded() const { return isEnded; }

private:
  void sendBytes(Topic topic, std::string_view bytes);

  Socket stream;
  std::string unsent, received;
  size_t consumed = 0;
  bool isEnded = false;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LAUNCH_LINE_H
