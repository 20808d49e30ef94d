//===- Socket.h - Streams that never block ----------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_LAUNCH_SOCKET_H
#define OSLO_RUNTIME_LAUNCH_SOCKET_H

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace oslo::runtime {

class Descriptor {
public:
  explicit Descriptor(int fd = -1) : fd(fd) {}
  Descriptor(Descriptor &&other) noexcept : fd(std::exchange(other.fd, -1)) {}
  Descriptor &operator=(Descriptor other) noexcept {
    std::swap(fd, other.fd);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd; }
  explicit operator bool() const { return fd >= 0; }

private:
  int fd;
};

/// Hosts are numeric addresses, of IPv4 or IPv6.
class Socket : public Descriptor {
public:
  using Descriptor::Descriptor;

  /// On a free port. An empty `host` stands for all addresses of this machine.
  static Socket listen(const std::string &host);
  /// Starts to connect. If that fails, a later `read` or `write` says so.
  static Socket dial(const std::string &host, uint16_t port);
  /// Empty if no one waits, or no descriptor is free.
  Socket accept() const;

  /// The bytes moved, which may be 0, or nothing once the stream has ended.
  std::optional<size_t> read(std::span<std::byte> bytes) const;
  std::optional<size_t> write(std::span<const std::byte> bytes) const;

  uint16_t port() const;
  std::string ownHost() const;
  std::string peerHost() const;
};

/// Tells which of thousands of descriptors can be read, in constant time. A
/// descriptor leaves it by being closed.
class Poller : public Descriptor {
public:
  Poller();

  void add(const Descriptor &descriptor);
  void remove(const Descriptor &descriptor);
  /// One that is ready, taking turns; nothing after `seconds`, or on a signal.
  std::optional<int> wait(double seconds);
};

inline constexpr const char *kLoopback = "127.0.0.1";

/// The addresses by which other machines may reach this one, on `interface` if
/// that is not empty. Loopback if there is no other.
std::vector<std::string> ownAddresses(const std::string &interface);

std::string hostName();

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LAUNCH_SOCKET_H
