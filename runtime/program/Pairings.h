//===- Pairings.h - The messages of an all-to-all or a permute --*- C++ -*-===//

#ifndef OSLO_RUNTIME_PROGRAM_PAIRINGS_H
#define OSLO_RUNTIME_PROGRAM_PAIRINGS_H

#include "runtime/program/Program.h"

#include <algorithm>
#include <span>

namespace oslo::program {

/// A member sends `bytes` at offset `sent` of its source `to` one member, and
/// gets as many `from` one, at offset `received` of its destination. Both or
/// neither are that member itself.
struct Pairing {
  size_t to, from;
  uint64_t sent, received, bytes;
};

/// `collective` is an all-to-all or a permute.
template <typename Visit>
void forEachPairing(const Collective &collective, size_t self, size_t members,
                    Visit visit) {
  uint64_t bytes =
      collective.blocks * collective.count * byteWidth(collective.type);
  if (collective.kind == CollectiveKind::Permute) {
    const std::vector<int64_t> &sources = collective.sources;
    size_t to = std::ranges::find(sources, int64_t(self)) - sources.begin();
    return visit(Pairing{to, size_t(sources[self]), 0, 0, bytes});
  }
  // Each starts with another peer, so that they do not all queue at the first.
  uint64_t run = bytes / members;
  for (size_t step = 1; step <= members; ++step) {
    size_t to = (self + step) % members;
    size_t from = (self + members - step) % members;
    visit(Pairing{to, from, to * run, from * run, run});
  }
}

/// Calls `visit(offset, bytes)` on each message that `bytes` at `offset` of one
/// side make up: all of them, or with `marks`, each run of slices that travel.
template <typename Visit>
void forEachMessage(const Collective &collective,
                    std::span<const int32_t> marks, uint64_t offset,
                    uint64_t bytes, Visit visit) {
  if (marks.empty())
    return visit(offset, bytes);
  uint64_t sliceBytes = collective.blocks * collective.count *
                        byteWidth(collective.type) / marks.size();
  auto travels = [](int32_t mark) { return mark >= 0; };
  auto next = marks.begin() + offset / sliceBytes;
  for (auto end = next + bytes / sliceBytes; next != end;) {
    auto first = std::find_if(next, end, travels);
    next = std::find_if_not(first, end, travels);
    if (first != next)
      visit((first - marks.begin()) * sliceBytes, (next - first) * sliceBytes);
  }
}

} // namespace oslo::program

#endif // OSLO_RUNTIME_PROGRAM_PAIRINGS_H
