//===- Pairings.h - The messages of an all-to-all or a permute --*- C++ -*-===//

#ifndef OSLO_RUNTIME_PROGRAM_PAIRINGS_H
#define OSLO_RUNTIME_PROGRAM_PAIRINGS_H

#include "runtime/program/Program.h"

#include <algorithm>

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

} // namespace oslo::program

#endif // OSLO_RUNTIME_PROGRAM_PAIRINGS_H
