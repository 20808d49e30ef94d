//===- Transfers.cpp - When stages send and receive -----------------------===//
//
// Plays the table through. Whenever all stages are stuck, some send is waiting
// for a receive that comes later, and that receive moves up to now.
//
//===----------------------------------------------------------------------===//

#include "passes/pipeline/Transfers.h"

#include <map>

using namespace oslo;

namespace {
/// Gap `i` of a stage lies before its task `i`.
struct Parcel {
  size_t edge;
  Task task;
  size_t sendGap, receiveGap;
};

/// The messages from one stage to another, in the order of sending.
struct Channel {
  int64_t from = 0, to = 0;
  std::vector<Parcel> parcels;
  size_t next = 0;
};

class Playback {
public:
  Playback(const Table &table, llvm::ArrayRef<StageEdge> edges);

  std::vector<std::vector<Exchange>> run();

private:
  bool isOffered(const Channel &channel) const {
    return channel.next < channel.parcels.size() &&
           channel.parcels[channel.next].sendGap == gaps[channel.from];
  }
  bool deliverDue();
  void deliver(Channel &channel);
  void advance(int64_t stage);

  std::vector<Channel> channels;
  /// The gap that each stage is in, and the open messages of every gap.
  std::vector<size_t> gaps;
  std::vector<std::vector<int64_t>> open;
  std::vector<std::vector<Exchange>> exchanges;
};
} // namespace

Playback::Playback(const Table &table, llvm::ArrayRef<StageEdge> edges)
    : gaps(table.size()) {
  std::map<std::tuple<int64_t, Direction, int64_t>, size_t> positions;
  for (auto [stage, tasks] : llvm::enumerate(table)) {
    open.emplace_back(tasks.size() + 1);
    exchanges.emplace_back(tasks.size() + 1);
    for (auto [position, task] : llvm::enumerate(tasks))
      positions[{stage, task.direction, task.microbatch}] = position;
  }

  std::map<std::pair<int64_t, int64_t>, std::vector<Parcel>> parcels;
  for (auto [stage, tasks] : llvm::enumerate(table)) {
    for (auto [position, task] : llvm::enumerate(tasks)) {
      bool isForward = task.direction == Direction::Forward;
      for (auto [index, edge] : llvm::enumerate(edges)) {
        auto [from, to] = isForward ? std::pair(edge.from, edge.to)
                                    : std::pair(edge.to, edge.from);
        if (from != int64_t(stage) || !(isForward || edge.hasGradient))
          continue;
        size_t needed = positions.at({to, task.direction, task.microbatch});
        parcels[{from, to}].push_back({index, task, position + 1, needed});
        ++open[from][position + 1];
        ++open[to][needed];
      }
    }
  }
  for (auto &[ends, list] : parcels)
    channels.push_back({ends.first, ends.second, std::move(list)});
}

void Playback::advance(int64_t stage) {
  while (gaps[stage] + 1 < open[stage].size() && open[stage][gaps[stage]] == 0)
    ++gaps[stage];
}

void Playback::deliver(Channel &channel) {
  const Parcel &parcel = channel.parcels[channel.next++];
  exchanges[channel.from][gaps[channel.from]].sends.push_back(
      {parcel.edge, parcel.task, channel.to});
  exchanges[channel.to][gaps[channel.to]].receives.push_back(
      {parcel.edge, parcel.task, channel.from});
  --open[channel.from][parcel.sendGap];
  --open[channel.to][parcel.receiveGap];
  advance(channel.from);
  advance(channel.to);
}

bool Playback::deliverDue() {
  bool moved = false;
  for (Channel &channel : channels) {
    while (isOffered(channel) &&
           channel.parcels[channel.next].receiveGap == gaps[channel.to]) {
      deliver(channel);
      moved = true;
    }
  }
  return moved;
}

std::vector<std::vector<Exchange>> Playback::run() {
  for (size_t stage = 0; stage < gaps.size(); ++stage)
    advance(int64_t(stage));
  while (true) {
    if (deliverDue())
      continue;
    auto stuck = llvm::find_if(
        channels, [&](const Channel &channel) { return isOffered(channel); });
    if (stuck == channels.end())
      return std::move(exchanges);
    deliver(*stuck);
  }
}

std::vector<std::vector<Exchange>>
oslo::placeTransfers(const Table &table, llvm::ArrayRef<StageEdge> edges) {
  return Playback(table, edges).run();
}
