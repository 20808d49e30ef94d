//===- Simulator.cpp - A program's step, played in time -------------------===//

#include "passes/plan/simulate/Simulator.h"

#include "passes/plan/simulate/Recorder.h"

#include <queue>

using namespace mlir;
using namespace oslo;

namespace {
class Simulator {
public:
  Simulator(const Script &script, ArrayRef<const Sequence *> stages,
            bool withTimeline);

  FailureOr<Simulation> run();

private:
  struct Rank final : Streams::Surroundings {
    Rank(Simulator &simulator, const Sequence &sequence, int64_t stage)
        : simulator(simulator), stage(stage),
          streams(sequence, simulator.script.getAccounts().size(), this) {
      if (simulator.timeline)
        streams.setWitness(&recorder.emplace(*simulator.timeline,
                                             simulator.script, streams, stage));
    }

    Meeting &join(unsigned channel) override;
    void leave(unsigned channel, Meeting &meeting) override;

    Simulator &simulator;
    int64_t stage;
    Streams streams;
    /// When it is to advance next.
    double due = INFINITY;
    /// How many meetings it has joined on each channel.
    DenseMap<unsigned, size_t> joined;
    std::optional<Recorder> recorder;
  };

  void schedule(Rank &rank, double time);
  void wakeOthers(unsigned channel, const Rank &rank);
  StageSimulation sumUp(Rank &rank, double seconds) const;

  const Script &script;
  std::shared_ptr<Recording> timeline;
  std::deque<Rank> ranks;
  /// By channel.
  std::vector<std::deque<Meeting>> meetings;
  /// Times and stages. An entry is stale unless its rank is due then.
  using Event = std::pair<double, int64_t>;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events;
};
} // namespace

Simulator::Simulator(const Script &script, ArrayRef<const Sequence *> stages,
                     bool withTimeline)
    : script(script),
      timeline(withTimeline ? std::make_shared<Recording>() : nullptr),
      meetings(script.getChannels().size()) {
  for (const Sequence *sequence : stages)
    schedule(ranks.emplace_back(*this, *sequence, std::ssize(ranks)), 0);
}

void Simulator::schedule(Rank &rank, double time) {
  if (time < rank.due)
    events.emplace(rank.due = time, rank.stage);
}

void Simulator::wakeOthers(unsigned channel, const Rank &rank) {
  for (int64_t stage : script.getChannels()[channel])
    if (stage != rank.stage)
      schedule(ranks[stage], rank.streams.getNow());
}

Meeting &Simulator::Rank::join(unsigned channel) {
  std::deque<Meeting> &meetings = simulator.meetings[channel];
  size_t number = joined[channel]++;
  int64_t members = std::ssize(simulator.script.getChannels()[channel]);
  if (number == meetings.size())
    meetings.push_back({members, members});
  if (--meetings[number].absent == 0)
    simulator.wakeOthers(channel, *this);
  return meetings[number];
}

void Simulator::Rank::leave(unsigned channel, Meeting &meeting) {
  if (--meeting.unfinished == 0)
    simulator.wakeOthers(channel, *this);
}

StageSimulation Simulator::sumUp(Rank &rank, double seconds) const {
  const Ledger &ledger = rank.streams.getLedger();
  StageSimulation stage;
  stage.time = script.getTime(ledger);
  stage.bubbleSeconds = seconds - rank.streams.getNow();
  stage.time.pipeline += stage.bubbleSeconds;
  std::map<std::pair<AxisSet, StringRef>, Traffic> traffic;
  for (auto [account, usage] : llvm::zip_equal(script.getAccounts(), ledger)) {
    stage.bubbleSeconds += usage.bubbleSeconds;
    if (usage.bytes == 0 && usage.busySeconds == 0)
      continue;
    Traffic &total = traffic[{account.axes, account.kind}];
    total = {account.axes,
             account.kind,
             total.count + usage.count,
             total.bytes + usage.bytes,
             total.seconds + usage.busySeconds,
             total.exposedSeconds + (usage.seconds - usage.bubbleSeconds)};
  }
  llvm::append_range(stage.traffic, llvm::make_second_range(traffic));
  if (rank.recorder)
    rank.recorder->finish(seconds, stage);
  return stage;
}

FailureOr<Simulation> Simulator::run() {
  Simulation simulation;
  while (!events.empty()) {
    auto [time, stage] = events.top();
    events.pop();
    Rank &rank = ranks[stage];
    if (time != rank.due || rank.streams.isDone())
      continue;
    rank.due = INFINITY;
    schedule(rank, rank.streams.advance(time));
    simulation.seconds = time;
  }
  for (Rank &rank : ranks) {
    if (!rank.streams.isDone())
      return rank.streams.getRoot().origin->emitOpError()
             << "never ends on stage " << rank.stage
             << ": no other stage comes to meet it, or its time is too large "
                "to count";
    simulation.stages.push_back(sumUp(rank, simulation.seconds));
  }
  simulation.timeline = timeline;
  return simulation;
}

FailureOr<Simulation> oslo::simulate(exec::ProgramOp program,
                                     const Cluster &cluster,
                                     bool withTimeline) {
  FailureOr<AxisOrder> order = AxisOrder::readFrom(program->getParentOp());
  if (failed(order))
    return failure();
  KernelTimes kernels(cluster);
  Network network(cluster, program.getMesh(), *order);
  Script script(kernels, network, program.getMesh());
  SmallVector<const Sequence *> stages;
  for (auto stage : program.getOps<exec::StageOp>())
    stages.push_back(&script.getStage(stage));
  return Simulator(script, stages, withTimeline).run();
}
