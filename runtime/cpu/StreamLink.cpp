//===- StreamLink.cpp - Messages over streams of bytes --------------------===//

#include "runtime/cpu/StreamLink.h"

#include "runtime/launch/SideChannel.h"
#include "runtime/support/Pulse.h"

namespace oslo::runtime::cpu {

StreamLink::StreamLink(const Placement &placement)
    : channel(*placement.channel), self(placement.rank), size(placement.size),
      blockedIn(2 * size_t(size)) {
  constexpr size_t kSpareMessages = 256;
  posted.reserve(blockedIn.size() + kSpareMessages);
}

void StreamLink::send(int rank, std::span<const std::byte> bytes) {
  if (!bytes.empty())
    posted.push_back({rank,
                      /*isSend=*/true,
                      {const_cast<std::byte *>(bytes.data()), bytes.size()}});
}

void StreamLink::receive(int rank, std::span<std::byte> bytes) {
  if (!bytes.empty())
    posted.push_back({rank, /*isSend=*/false, bytes});
}

/// Whether any byte has moved.
bool StreamLink::advance() {
  bool hasMoved = false;
  ++pass;
  for (auto &[rank, isSend, rest] : posted) {
    uint64_t &blocked = blockedIn[2 * rank + isSend];
    if (blocked == pass)
      continue;
    size_t moved = isSend ? write(rank, rest) : read(rank, rest);
    hasMoved |= moved > 0;
    rest = rest.subspan(moved);
    if (!rest.empty())
      blocked = pass;
  }
  std::erase_if(posted, [](const Posted &entry) { return entry.rest.empty(); });
  return hasMoved;
}

void StreamLink::finish() {
  while (!posted.empty()) {
    channel.check();
    if (advance())
      noteProgress();
    else
      await(posted);
  }
}

} // namespace oslo::runtime::cpu
