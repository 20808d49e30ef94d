//===- Door.h - A port that lets in only this run's ranks -------*- C++ -*-===//

#ifndef OSLO_RUNTIME_LAUNCH_DOOR_H
#define OSLO_RUNTIME_LAUNCH_DOOR_H

#include "runtime/launch/Socket.h"

#include <array>

namespace oslo::runtime {

/// The first bytes on a connection.
struct Knock {
  std::array<uint32_t, 4> key{};
  uint32_t rank = 0;
};

/// All that it takes to get through a door.
struct Invitation {
  std::array<uint32_t, 4> key{};
  uint16_t port = 0;
  /// Any of them may lead there.
  std::vector<std::string> hosts;

  /// One line of words, the first of which is the protocol's version.
  std::string format() const;
  static std::optional<Invitation> parse(const std::string &text);

  /// True once it is sent, and nothing if the connection has failed.
  std::optional<bool> knock(const Socket &socket, int rank) const;
};

/// Whoever does not open with its random key is dropped unanswered, and a
/// silent caller holds up no one.
class Door {
public:
  struct Guest {
    Socket socket;
    uint32_t rank;
  };

  /// Listens on the one host, or on all addresses if there are several or none.
  /// Raises the limit on descriptors as far as it goes.
  Door(std::vector<std::string> hosts, int expectedGuests);

  const Invitation &invitation() const { return own; }
  /// Readable when `admit` has something to do.
  const Descriptor &descriptor() const { return poller; }
  /// Neither blocks nor allocates.
  std::optional<Guest> admit();

private:
  struct Caller {
    Socket socket;
    Knock knock;
    size_t heard = 0;
  };

  void acceptCaller();

  Socket listener;
  Invitation own;
  Poller poller;
  /// The oldest first, which gives way when there are too many.
  std::vector<Caller> callers;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LAUNCH_DOOR_H
