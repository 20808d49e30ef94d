//===- CpuCommunicator.cpp - Collectives between CPU ranks ----------------===//
//
// MPI's own collectives cannot sum 16-bit floats in f32, need not give all
// ranks the same bits, and take temporaries as large as the tensor. So each
// member of a group owns a slice: it receives that slice from the others, chunk
// by chunk, and combines them in rank order. An all-reduce then gathers the
// slices.
//
// Each operation ends before it returns, so its event needs no waiting for.
//
//===----------------------------------------------------------------------===//

#include "runtime/cpu/CpuCommunicator.h"

#include "runtime/cpu/Reduce.h"
#include "runtime/launch/SideChannel.h"
#include "runtime/program/Mesh.h"
#include "runtime/program/Pairings.h"

#include <algorithm>
#include <cstring>

namespace oslo::runtime::cpu {
namespace {

using namespace program;
using Bytes = std::span<std::byte>;

/// One member's part of a buffer: `bytes` in blocks that lie `stride` apart.
struct Slice {
  std::byte *base;
  uint64_t bytes, blockBytes, stride;

  static Slice dense(std::byte *base, uint64_t bytes) {
    return {base, bytes, UINT64_MAX, 0};
  }

  std::byte *at(uint64_t offset) const {
    return base + offset / blockBytes * stride + offset % blockBytes;
  }
};

/// What one round moves of a slice. It passes through `spare` only where it
/// straddles blocks.
class Chunk {
public:
  Chunk(const Slice &slice, uint64_t offset, Bytes spare)
      : slice(slice), offset(std::min(offset, slice.bytes)),
        spare(spare.first(std::min(spare.size(), slice.bytes - this->offset))) {
  }

  Bytes bytes() const {
    return isDense() ? Bytes(slice.at(offset), spare.size()) : spare;
  }
  /// Makes `bytes` hold the slice's contents.
  Bytes load() const {
    forEachPiece([](std::byte *block, Bytes piece) {
      std::memcpy(piece.data(), block, piece.size());
    });
    return bytes();
  }
  /// Makes the slice hold the contents of `bytes`.
  void store() const {
    forEachPiece([](std::byte *block, Bytes piece) {
      std::memcpy(block, piece.data(), piece.size());
    });
  }

private:
  uint64_t restOfBlock(uint64_t position) const {
    return slice.blockBytes - position % slice.blockBytes;
  }
  bool isDense() const { return spare.size() <= restOfBlock(offset); }

  template <typename Visit> void forEachPiece(Visit visit) const {
    if (isDense())
      return;
    for (uint64_t done = 0; done < spare.size();) {
      uint64_t length =
          std::min(spare.size() - done, restOfBlock(offset + done));
      visit(slice.at(offset + done), spare.subspan(done, length));
      done += length;
    }
  }

  Slice slice;
  uint64_t offset;
  Bytes spare;
};

struct Team {
  std::vector<int> ranks;
  size_t self; ///< This rank's index in `ranks`.
};

class CpuCommunicator final : public Communicator {
public:
  CpuCommunicator(const Program &program, const Placement &placement,
                  std::unique_ptr<Link> link)
      : program(program), self(placement.rank), size(placement.size),
        channel(placement.channel), link(std::move(link)) {
    size_t largest = 1;
    for (const Group &group : program.groups) {
      std::vector<int> ranks =
          groupMembers(program.mesh, group, placement.rank);
      size_t index = std::ranges::find(ranks, self) - ranks.begin();
      largest = std::max(largest, ranks.size());
      teams.push_back({std::move(ranks), index});
    }
    slices.reserve(largest);
    parts.reserve(largest);
    // From the world's size, so that all ranks cut the same chunks.
    chunkBytes = std::clamp<uint64_t>(kScratchBytes / (2 * placement.size) /
                                          kAlignment * kAlignment,
                                      kAlignment, kMaxChunkBytes);
    scratch.resize(2 * largest * chunkBytes);
    if (size > 1)
      connectPeers();
  }

  void collective(const Collective &op, const void *source, void *destination,
                  MarksOnHost marks) override {
    const Team &team = teams[op.group];
    auto *from = static_cast<std::byte *>(const_cast<void *>(source));
    auto *to = static_cast<std::byte *>(destination);
    uint64_t bytes = op.blocks * op.count * byteWidth(op.type);
    if (team.ranks.size() <= 1 || bytes == 0) {
      std::memmove(to, from, bytes);
      return;
    }
    Waiting waiting(channel, Operation::of(program, op));
    if (op.kind == CollectiveKind::AllToAll ||
        op.kind == CollectiveKind::Permute) {
      exchange(op, team, from, to, marks);
    } else if (op.kind == CollectiveKind::ReduceScatter) {
      sliceLargeSide(op, team, from);
      reduceScatter(op, team, to);
    } else if (op.kind == CollectiveKind::AllGather) {
      sliceLargeSide(op, team, to);
      allGather(team, from);
    } else {
      sliceEvenly(bytes, team, from);
      std::byte *reduced = to + (slices[team.self].base - from);
      reduceScatter(op, team, reduced);
      sliceEvenly(bytes, team, to);
      allGather(team, reduced);
    }
  }

  void transfer(std::span<const PeerBuffer> sends,
                std::span<const PeerBuffer> receives,
                std::optional<uint32_t> event) override {
    if (sends.empty() && receives.empty())
      return;
    Waiting waiting(channel, {Operation::Kind::Transfer});
    for (const PeerBuffer &buffer : receives)
      link->receive(buffer.rank,
                    {static_cast<std::byte *>(buffer.data), buffer.bytes});
    for (const PeerBuffer &buffer : sends)
      link->send(buffer.rank,
                 {static_cast<std::byte *>(buffer.data), buffer.bytes});
    link->finish();
  }

  /// Each round doubles the ranks heard from; hearing one twice does no harm.
  void replaceByMax(std::span<uint64_t> words) override {
    Waiting waiting(channel, {Operation::Kind::Agreement});
    std::array<uint64_t, 64> heard;
    for (size_t done = 0; done < words.size(); done += heard.size()) {
      std::span own =
          words.subspan(done, std::min(heard.size(), words.size() - done));
      for (int distance = 1; distance < size; distance *= 2) {
        link->receive((self + size - distance) % size,
                      as_writable_bytes(std::span(heard).first(own.size())));
        link->send((self + distance) % size, as_bytes(own));
        link->finish();
        for (size_t i = 0; i < own.size(); ++i)
          own[i] = std::max(own[i], heard[i]);
      }
    }
  }

private:
  static constexpr uint64_t kScratchBytes = uint64_t{8} << 20;
  /// Small enough to stay in cache between its arrival and its use.
  static constexpr uint64_t kMaxChunkBytes = uint64_t{256} << 10;

  void connectPeers() {
    for (const Team &team : teams)
      for (int rank : team.ranks)
        if (rank != self)
          link->connect(rank);
    for (int64_t stage = 0; stage < std::ssize(program.stages); ++stage)
      if (int peer = peerInStage(program.mesh, self, stage); peer != self)
        link->connect(peer);
  }

  void sliceLargeSide(const Collective &op, const Team &team,
                      std::byte *buffer) {
    uint64_t blockBytes = op.count * byteWidth(op.type);
    slices.clear();
    for (size_t member = 0; member < team.ranks.size(); ++member)
      slices.push_back({buffer + member * blockBytes, op.blocks * blockBytes,
                        blockBytes, team.ranks.size() * blockBytes});
  }

  /// The first slice is the longest, and the last ones may be empty.
  void sliceEvenly(uint64_t bytes, const Team &team, std::byte *buffer) {
    uint64_t unit = team.ranks.size() * kAlignment;
    uint64_t share = (bytes + unit - 1) / unit * kAlignment;
    slices.clear();
    for (size_t member = 0; member < team.ranks.size(); ++member) {
      uint64_t begin = std::min(bytes, member * share);
      slices.push_back(
          Slice::dense(buffer + begin, std::min(share, bytes - begin)));
    }
  }

  Bytes spare(size_t index) {
    return Bytes(scratch).subspan(index * chunkBytes, chunkBytes);
  }
  Chunk chunkOf(size_t member, uint64_t offset) {
    return {slices[member], offset, spare(member)};
  }

  void exchange(const Collective &op, const Team &team, const std::byte *from,
                std::byte *to, MarksOnHost marks) {
    forEachPairing(op, team.self, team.ranks.size(), [&](Pairing pairing) {
      bool isOwn = pairing.from == team.self;
      auto receive = [&](uint64_t offset, uint64_t bytes) {
        if (isOwn)
          std::memcpy(to + offset, from + offset, bytes);
        else
          link->receive(team.ranks[pairing.from], {to + offset, bytes});
      };
      auto send = [&](uint64_t offset, uint64_t bytes) {
        link->send(team.ranks[pairing.to], {from + offset, bytes});
      };
      forEachMessage(op, marks.received, pairing.received, pairing.bytes,
                     receive);
      if (!isOwn)
        forEachMessage(op, marks.sent, pairing.sent, pairing.bytes, send);
    });
    link->finish();
  }

  /// Combines every member's copy of this rank's slice into `result`.
  void reduceScatter(const Collective &op, const Team &team,
                     std::byte *result) {
    size_t members = team.ranks.size();
    for (uint64_t offset = 0; offset < slices[0].bytes; offset += chunkBytes) {
      Bytes own = chunkOf(team.self, offset).load();
      parts.assign(members, own.data());
      for (size_t member = 0; member < members; ++member) {
        if (member == team.self)
          continue;
        Bytes incoming = spare(members + member).first(own.size());
        parts[member] = incoming.data();
        link->receive(team.ranks[member], incoming);
        link->send(team.ranks[member], chunkOf(member, offset).load());
      }
      link->finish();
      reduce(op.reduction, op.type, parts, {result + offset, own.size()});
    }
  }

  /// Fills every member's slice with what that member gives as `contribution`.
  void allGather(const Team &team, const std::byte *contribution) {
    size_t members = team.ranks.size();
    for (uint64_t offset = 0; offset < slices[0].bytes; offset += chunkBytes) {
      Bytes own = chunkOf(team.self, offset).bytes();
      if (own.data() != contribution + offset)
        std::memmove(own.data(), contribution + offset, own.size());
      for (size_t member = 0; member < members; ++member) {
        if (member == team.self)
          continue;
        link->receive(team.ranks[member], chunkOf(member, offset).bytes());
        link->send(team.ranks[member], own);
      }
      link->finish();
      for (size_t member = 0; member < members; ++member)
        chunkOf(member, offset).store();
    }
  }

  const Program &program;
  int self, size;
  SideChannel *channel;
  std::unique_ptr<Link> link;
  std::vector<Team> teams;
  std::vector<Slice> slices;
  std::vector<const std::byte *> parts;
  uint64_t chunkBytes;
  std::vector<std::byte> scratch;
};

} // namespace

std::unique_ptr<Communicator> makeCpuCommunicator(const Program &program,
                                                  const Placement &placement,
                                                  std::unique_ptr<Link> link) {
  return std::make_unique<CpuCommunicator>(program, placement, std::move(link));
}

} // namespace oslo::runtime::cpu
