//===- Door.cpp - A port that lets in only this run's ranks ---------------===//

#include "runtime/launch/Door.h"

#include "runtime/support/Text.h"

#include <algorithm>
#include <cerrno>
#include <functional>
#include <iterator>
#include <random>
#include <sys/resource.h>

namespace oslo::runtime {

static constexpr std::string_view kVersion = "oslo-ranks-1";

std::string Invitation::format() const {
  std::string text(kVersion);
  for (uint32_t word : key)
    text += concat(" ", word);
  text += concat(" ", port);
  for (const std::string &host : hosts)
    text += " " + host;
  return text;
}

std::optional<Invitation> Invitation::parse(const std::string &text) {
  std::istringstream words(text);
  std::string version;
  Invitation result;
  words >> version;
  for (uint32_t &word : result.key)
    words >> word;
  if (!(words >> result.port) || version != kVersion)
    return std::nullopt;
  result.hosts.assign(std::istream_iterator<std::string>(words), {});
  return result;
}

std::optional<bool> Invitation::knock(const Socket &socket, int rank) const {
  Knock knock{key, uint32_t(rank)};
  // A new connection has room for all of it.
  std::optional<size_t> sent = socket.write(as_bytes(std::span(&knock, 1)));
  return sent ? std::optional(*sent > 0) : std::nullopt;
}

static void allowDescriptors(size_t needed) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_max < needed)
    fail("connecting the ranks takes up to ", needed,
         " open files, but the limit is ", limit.rlim_max,
         "; raise `ulimit -Hn`");
}

Door::Door(std::vector<std::string> hosts, int expectedGuests)
    : listener(Socket::listen(hosts.size() == 1 ? hosts[0] : "")) {
  constexpr size_t kStrangers = 64;
  callers.reserve(expectedGuests + kStrangers);
  allowDescriptors(2 * callers.capacity());
  std::random_device random;
  std::ranges::generate(own.key, std::ref(random));
  own.port = listener.port();
  own.hosts = std::move(hosts);
  poller.add(listener);
}

void Door::acceptCaller() {
  Socket socket = listener.accept();
  if (!socket && (errno == EMFILE || errno == ENFILE))
    fail("cannot let another rank in: ", describeErrno(errno));
  if (!socket)
    return;
  if (callers.size() == callers.capacity())
    callers.erase(callers.begin());
  poller.add(socket);
  callers.push_back({std::move(socket), {}});
}

std::optional<Door::Guest> Door::admit() {
  // Bounded, so that a flood of strangers leaves time for the ranks.
  constexpr int kMostEvents = 64;
  for (int event = 0; event < kMostEvents; ++event) {
    std::optional<int> ready = poller.wait(/*seconds=*/0);
    if (!ready)
      break;
    auto caller = std::ranges::find(
        callers, ready, [](const Caller &c) { return c.socket.get(); });
    if (caller == callers.end()) {
      acceptCaller();
      continue;
    }
    std::optional<size_t> got = caller->socket.read(
        as_writable_bytes(std::span(&caller->knock, 1)).subspan(caller->heard));
    if (got && (caller->heard += *got) < sizeof(Knock))
      continue;
    Caller done = std::move(*caller);
    callers.erase(caller);
    poller.remove(done.socket);
    if (got && done.knock.key == own.key)
      return Guest{std::move(done.socket), done.knock.rank};
  }
  return std::nullopt;
}

} // namespace oslo::runtime
