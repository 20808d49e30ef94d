//===- Socket.cpp - Streams that never block ------------------------------===//

#include "runtime/launch/Socket.h"

#include "runtime/support/Text.h"

#include <array>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <tuple>
#include <unistd.h>

namespace oslo::runtime {
namespace {

constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

struct Address {
  sockaddr_storage storage{};
  socklen_t size = sizeof(storage);

  sockaddr *get() { return reinterpret_cast<sockaddr *>(&storage); }
};

/// Has no family if `host` is not an address.
Address resolve(const std::string &host, uint16_t port) {
  addrinfo wanted{}, *found = nullptr;
  wanted.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  Address address;
  if (::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted,
                    &found) != 0)
    return address;
  address.size = found->ai_addrlen;
  std::memcpy(address.get(), found->ai_addr, address.size);
  ::freeaddrinfo(found);
  return address;
}

std::string hostOf(const sockaddr *address) {
  std::array<char, NI_MAXHOST> text{};
  ::getnameinfo(address,
                address->sa_family == AF_INET ? sizeof(sockaddr_in)
                                              : sizeof(sockaddr_in6),
                text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

Address ask(decltype(::getsockname) &query, const Socket &socket) {
  Address address;
  query(socket.get(), address.get(), &address.size);
  return address;
}

void setOption(const Socket &socket, int level, int option, int value) {
  ::setsockopt(socket.get(), level, option, &value, sizeof(value));
}

/// Empty if that fails.
Socket bindTo(const std::string &host) {
  Address address = resolve(host, /*port=*/0);
  Socket socket(::socket(address.storage.ss_family, SOCK_STREAM | kFlags, 0));
  setOption(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (::bind(socket.get(), address.get(), address.size) != 0)
    return Socket();
  return socket;
}

std::optional<size_t> countMoved(ssize_t result) {
  if (result > 0)
    return result;
  if (result < 0 && (errno == EAGAIN || errno == EINTR))
    return 0;
  return std::nullopt;
}

bool isRoutable(const sockaddr *address) {
  if (!address || address->sa_family != AF_INET6)
    return address && address->sa_family == AF_INET;
  return !IN6_IS_ADDR_LINKLOCAL(
      &reinterpret_cast<const sockaddr_in6 *>(address)->sin6_addr);
}

} // namespace

Descriptor::~Descriptor() {
  if (fd >= 0)
    ::close(fd);
}

Socket Socket::listen(const std::string &host) {
  constexpr int kBacklog = 1 << 16;
  Socket socket = bindTo(host.empty() ? "::" : host);
  if (!socket && host.empty())
    socket = bindTo("0.0.0.0");
  if (!socket || ::listen(socket.get(), kBacklog) != 0)
    fail("cannot listen for other ranks", host.empty() ? "" : " on ", host,
         ": ", describeErrno(errno));
  // Accepted sockets inherit it.
  setOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  return socket;
}

Socket Socket::dial(const std::string &host, uint16_t port) {
  Address address = resolve(host, port);
  Socket socket(::socket(address.storage.ss_family, SOCK_STREAM | kFlags, 0));
  setOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  std::ignore = ::connect(socket.get(), address.get(), address.size);
  return socket;
}

Socket Socket::accept() const {
  return Socket(::accept4(get(), nullptr, nullptr, kFlags));
}

std::optional<size_t> Socket::read(std::span<std::byte> bytes) const {
  return countMoved(::read(get(), bytes.data(), bytes.size()));
}

std::optional<size_t> Socket::write(std::span<const std::byte> bytes) const {
  return countMoved(::send(get(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
}

uint16_t Socket::port() const {
  // It lies at the same place in both families.
  Address address = ask(::getsockname, *this);
  return ntohs(reinterpret_cast<sockaddr_in *>(address.get())->sin_port);
}

std::string Socket::ownHost() const {
  return hostOf(ask(::getsockname, *this).get());
}

std::string Socket::peerHost() const {
  return hostOf(ask(::getpeername, *this).get());
}

Poller::Poller() : Descriptor(::epoll_create1(EPOLL_CLOEXEC)) {
  if (!*this)
    fail("cannot wait for other ranks: ", describeErrno(errno));
}

void Poller::add(const Descriptor &descriptor) {
  epoll_event event{EPOLLIN, {.fd = descriptor.get()}};
  ::epoll_ctl(get(), EPOLL_CTL_ADD, descriptor.get(), &event);
}

void Poller::remove(const Descriptor &descriptor) {
  ::epoll_ctl(get(), EPOLL_CTL_DEL, descriptor.get(), nullptr);
}

std::optional<int> Poller::wait(double seconds) {
  epoll_event event{};
  int milliseconds = seconds > 0 ? int(std::ceil(1e3 * seconds)) : 0;
  if (::epoll_wait(get(), &event, 1, milliseconds) != 1)
    return std::nullopt;
  return int{event.data.fd};
}

std::vector<std::string> ownAddresses(const std::string &interface) {
  ifaddrs *list = nullptr;
  if (::getifaddrs(&list) != 0)
    fail("cannot list this machine's addresses: ", describeErrno(errno));
  std::vector<std::string> hosts;
  std::string names;
  for (ifaddrs *entry = list; entry; entry = entry->ifa_next) {
    if (!isRoutable(entry->ifa_addr) || !(entry->ifa_flags & IFF_UP))
      continue;
    std::string host = hostOf(entry->ifa_addr);
    names += concat(names.empty() ? "" : ", ", entry->ifa_name, " ", host);
    if (interface.empty() ? !(entry->ifa_flags & IFF_LOOPBACK)
                          : interface == entry->ifa_name)
      hosts.push_back(host);
  }
  ::freeifaddrs(list);
  if (hosts.empty() && !interface.empty())
    fail("--interface ", interface, " has no address on ", hostName(),
         ", which has: ", names);
  return hosts.empty() ? std::vector<std::string>{kLoopback} : hosts;
}

std::string hostName() {
  std::array<char, NI_MAXHOST> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

} // namespace oslo::runtime
