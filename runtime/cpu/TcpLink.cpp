//===- TcpLink.cpp - Messages over TCP ------------------------------------===//
//
// A connection carries one direction, and its sender opens it. So only ranks
// that talk are connected, and no two ever race to connect.
//
//===----------------------------------------------------------------------===//

#include "runtime/cpu/StreamLink.h"
#include "runtime/launch/SideChannel.h"
#include "runtime/support/Text.h"

#include <poll.h>

namespace oslo::runtime::cpu {
namespace {

/// Other machines reach the hub's by whichever address works for them, so a
/// rank there names none.
std::vector<std::string> addressesOf(const SideChannel &channel) {
  std::string own = channel.ownHost();
  if (own == channel.hubHost() && own != kLoopback)
    return {};
  return {own};
}

class TcpLink final : public StreamLink {
public:
  explicit TcpLink(const Placement &placement)
      : StreamLink(placement), door(addressesOf(channel), size), outgoing(size),
        incoming(size), isListed(2 * size_t(size)) {
    waits.reserve(isListed.size() + 1);
    channel.publish(keyOf(self), door.invitation().format());
  }

  void connect(int rank) override {
    if (outgoing[rank])
      return;
    Invitation theirs = Invitation::parse(channel.lookUp(keyOf(rank))).value();
    std::string host =
        theirs.hosts.empty() ? channel.hubHost() : theirs.hosts[0];
    Waiting waiting(&channel, {Operation::Kind::Start});
    Socket socket = Socket::dial(host, theirs.port);
    std::optional<bool> hasKnocked;
    while ((hasKnocked = theirs.knock(socket, self)) == false) {
      channel.check();
      admitAll();
      pollfd wait{socket.get(), POLLOUT, 0};
      ::poll(&wait, 1, kNapMilliseconds);
    }
    if (!hasKnocked)
      channel.failUnlessExplained(concat("cannot connect to port ", theirs.port,
                                         " of ", host, "; check the firewall"));
    outgoing[rank] = std::move(socket);
  }

private:
  static std::string keyOf(int rank) { return concat("tcp-", rank); }

  void admitAll() {
    while (std::optional<Door::Guest> guest = door.admit())
      incoming.at(guest->rank) = std::move(guest->socket);
  }

  size_t checked(std::optional<size_t> moved) {
    if (!moved)
      channel.failUnlessExplained("a connection to another rank broke");
    return *moved;
  }

  size_t write(int rank, std::span<const std::byte> bytes) override {
    connect(rank);
    return checked(outgoing[rank].write(bytes));
  }

  size_t read(int rank, std::span<std::byte> bytes) override {
    if (!incoming[rank])
      admitAll();
    return incoming[rank] ? checked(incoming[rank].read(bytes)) : 0;
  }

  void await(std::span<const Posted> stuck) override {
    waits.assign(1, {door.descriptor().get(), POLLIN, 0});
    for (const auto &[rank, isSend, rest] : stuck)
      if (!std::exchange(isListed[2 * rank + isSend], true))
        waits.push_back({(isSend ? outgoing : incoming)[rank].get(),
                         short(isSend ? POLLOUT : POLLIN), 0});
    for (const Posted &entry : stuck)
      isListed[2 * entry.rank + entry.isSend] = false;
    ::poll(waits.data(), waits.size(), kNapMilliseconds);
    if (waits[0].revents != 0)
      admitAll();
  }

  Door door;
  std::vector<Socket> outgoing, incoming;
  std::vector<pollfd> waits;
  std::vector<uint8_t> isListed;
};

} // namespace

std::unique_ptr<Link> makeTcpLink(const Placement &placement) {
  return std::make_unique<TcpLink>(placement);
}

} // namespace oslo::runtime::cpu
