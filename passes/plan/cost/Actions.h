//===- Actions.h - What a rank does, without its buffers --------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_COST_ACTIONS_H
#define OSLO_PASSES_PLAN_COST_ACTIONS_H

#include "passes/plan/cost/Network.h"
#include "passes/plan/cost/StepTime.h"

#include <bitset>
#include <optional>
#include <vector>

namespace oslo {

/// The streams of the CUDA runtime. Each runs its work in order. The first two
/// are NCCL's, and work on either begins only when all that was issued to the
/// other before it has begun.
enum class Lane : uint8_t { Collectives, Transfers, ToHost, ToDevice, Compute };
inline constexpr size_t kNumSideLanes = size_t(Lane::Compute);

/// What time is booked to. Only traffic between ranks has axes.
struct Account {
  double StepTime::*cause = &StepTime::compute;
  AxisSet axes = 0;
  /// Of traffic: the kind of collective, "transfer", "to_host" or "to_device".
  llvm::StringRef kind = {};

  bool operator==(const Account &) const = default;
};

struct Usage {
  /// Of flows. A transfer counts with its sends alone.
  double count = 0, bytes = 0;
  /// For which traffic is on its way.
  double busySeconds = 0;
  /// What the step takes longer for: kernels, their waits and their slowing.
  double seconds = 0;
  /// The part of `seconds` in which another stage has yet to come.
  double bubbleSeconds = 0;
};

/// By the numbers of accounts.
using Ledger = llvm::SmallVector<Usage, 0>;

/// The shares of a device that traffic takes from the kernels beside it.
struct Burden {
  double multiprocessors = 0, memory = 0;

  /// How many times as long a kernel takes if it spends `memoryShare` of its
  /// time on memory, and the rest on arithmetic.
  double getStretch(double memoryShare) const {
    // A device that is asked for more than it has serves both sides.
    constexpr double kMostTaken = 0.5;
    return memoryShare / (1 - std::min(memory, kMostTaken)) +
           (1 - memoryShare) / (1 - std::min(multiprocessors, kMostTaken));
  }
};

enum class Direction : uint8_t { Out = 1, In = 2, Both = Out | In };

/// Each direction of each wire is a link, which its flows share equally.
using LinkSet = std::bitset<8>;
inline LinkSet getLinks(Wire wire, Direction direction) {
  return unsigned(direction) << 2 * unsigned(wire);
}

/// One rank's part in a collective, a message or a copy.
struct Flow {
  /// First `latency`, which takes no link, and then `streaming`. Both are
  /// seconds alone.
  double latency = 0, streaming = 0;
  LinkSet links = {};
  Burden burden = {};
  double bytes = 0;
  /// Where ranks of other stages take part: the n-th flows that their ranks
  /// start on one channel are the same.
  std::optional<unsigned> channel = std::nullopt;

  double getSeconds() const { return latency + streaming; }
  double getBusSeconds(Direction direction) const {
    return (links & getLinks(Wire::Pcie, direction)).any() ? streaming : 0;
  }
};

struct Sequence;

struct Action {
  enum Kind : uint8_t {
    /// Kernels that take `seconds` alone, `memoryShare` of them on memory.
    Run,
    /// Queues `flows` on `lane`, where they run together.
    Start,
    /// Holds up kernels until at most `later` starts are left on `lane`.
    Await,
    Call,
  };

  Kind kind = Run;
  Lane lane = Lane::Compute;
  unsigned account = 0, later = 0;
  double seconds = 0, memoryShare = 0;
  llvm::ArrayRef<Flow> flows = {};
  const Sequence *callee = nullptr;
  /// The first op that it stands for.
  mlir::Operation *origin = nullptr;
};

/// What it takes to get to the end of a sequence.
struct Remainder {
  double seconds = 0;
  Ledger ledger;
};

/// A routine or a stage. It awaits all that it starts.
struct Sequence {
  std::vector<Action> actions;
  /// Whether it, or a callee, has a flow with a channel.
  bool meetsOthers = false;
  /// From each action that is reached with all side lanes idle, if they were at
  /// the start. Nothing before such a moment bears on what follows it.
  std::vector<std::optional<Remainder>> remainders = {};
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_COST_ACTIONS_H
