//===- Streams.h - One rank's lanes, played in time -------------*- C++ -*-===//
//
// Kernels and flows advance at rates that hold from one event to the next:
// flows share their links, and slow the kernels beside them.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_PLAN_COST_STREAMS_H
#define OSLO_PASSES_PLAN_COST_STREAMS_H

#include "passes/plan/cost/Actions.h"

#include <deque>

namespace oslo {

/// A flow among stages. It begins when all have come, and ends when all are
/// through.
struct Meeting {
  int64_t absent = 0, unfinished = 0;
};

class Streams {
public:
  /// What lies outside the rank.
  struct Surroundings {
    virtual ~Surroundings() = default;

    /// The rank has come to its next flow on `channel`, or is through with one.
    virtual Meeting &join(unsigned channel) = 0;
    virtual void leave(unsigned channel, Meeting &meeting) = 0;
  };

  /// Is told what the rank does. The outermost sequence has depth 0.
  struct Witness {
    virtual ~Witness() = default;

    /// The compute lane has come to `action`, which ends all that it was doing
    /// at that depth or deeper.
    virtual void reach(const Action &action, size_t depth) = 0;
    /// The routine just reached starts with idle lanes and meets no other rank.
    /// Tells whether it may pass as one event.
    virtual bool maySkip(const Sequence &routine) = 0;
    /// For the next `seconds`, kernels wait for the `Start` `traffic`, and if
    /// there is `unmet`, that flow of it waits for another stage.
    virtual void wait(const Action &traffic, const Flow *unmet,
                      double seconds) = 0;
    /// For the next `seconds`, `flows` of the rank's `number`-th start move.
    virtual void move(const Action &traffic, size_t depth, int64_t number,
                      llvm::ArrayRef<const Flow *> flows, double seconds) = 0;
  };

  /// Without `surroundings`, the sequence must not meet others. If `skips`, it
  /// takes the remainders of sequences in place of their actions.
  Streams(const Sequence &sequence, size_t accounts,
          Surroundings *surroundings = nullptr, bool skips = true);

  void setWitness(Witness *newWitness) { witness = newWitness; }

  /// Lets time pass until `time`, which is at most the next event's, and does
  /// all that is due then. Returns the time of the next event, which is
  /// infinite at the end and where only another rank can bring one about.
  double advance(double time);
  /// Advances to the end.
  void finish();

  /// Fills in the remainders of `sequence`, given those of its callees.
  static void sumUp(Sequence &sequence, size_t accounts);

  bool isDone() const { return frames.empty(); }
  /// The action of the outermost sequence that it has reached last.
  const Action &getRoot() const;
  double getNow() const { return now; }
  const Ledger &getLedger() const { return ledger; }

private:
  /// Work that is used up at a rate.
  struct Progress {
    double left = 0, rate = 0, due = INFINITY;

    void proceed(double now, double newRate);
    void advance(double time);
  };
  struct ActiveFlow {
    const Flow *flow = nullptr;
    Meeting *meeting = nullptr;
    enum { Latency, Streaming, Through } phase = Latency;
    Progress progress = {};

    bool isMoving() const {
      return phase != Through && (!meeting || meeting->absent == 0);
    }
  };
  struct Queued {
    const Action *action = nullptr;
    size_t depth = 0;
    /// How many starts the rank has issued before it.
    int64_t number = 0;
  };
  struct SideLane {
    /// The first is under way if there are `flows`.
    std::deque<Queued> queue;
    llvm::SmallVector<ActiveFlow, 2> flows;
    bool isMoving = false;
    /// Its part of the time that kernels lose.
    double blame = 0;
  };
  struct Frame {
    const Sequence *sequence = nullptr;
    size_t next = 0;
  };

  void book(double seconds);
  void bookWait(double seconds);
  void showMoves(double seconds) const;
  const SideLane &getRival(Lane lane) const;
  bool mayBegin(const Queued &queued) const;
  bool settle(SideLane &lane);
  void settleLanes();
  void settleKernels();
  bool skipRemainder(Frame &frame);
  void setRates();
  bool isIdle() const;

  Surroundings *surroundings;
  Witness *witness = nullptr;
  bool skips;
  double now = 0;
  int64_t issued = 0;
  Ledger ledger;
  llvm::SmallVector<Frame, 4> frames;
  std::array<SideLane, kNumSideLanes> lanes;
  /// The `Run` or `Await` of the compute lane. It is null while
  /// a remainder passes.
  const Action *current = nullptr;
  Progress kernels;
  /// If set, gets what has been spent before each action that is reached idle.
  std::vector<std::optional<Remainder>> *marks = nullptr;
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_COST_STREAMS_H
