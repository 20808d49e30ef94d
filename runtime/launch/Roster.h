//===- Roster.h - Which rank is to blame ------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_LAUNCH_ROSTER_H
#define OSLO_RUNTIME_LAUNCH_ROSTER_H

#include "runtime/launch/Facts.h"
#include "runtime/launch/Heartbeat.h"

#include <functional>

namespace oslo::runtime {

/// What the hub knows of each rank, and what it concludes. It has no clock or
/// socket: times are seconds since the start.
class Roster {
public:
  /// One host for each rank, which may be empty until that arrives. With
  /// `isLocal`, an error that rank 0 meets is told without its place.
  Roster(const std::vector<std::string> &hosts, Pace pace, bool isLocal);

  int size() const { return int(seats.size()); }
  bool isFull() const { return arrivals == size(); }
  bool hasTrouble() const { return troubleSince.has_value(); }

  /// False if there is no such seat, or it is taken.
  bool noteArrival(uint32_t rank, const std::string &host, double now);
  void noteBeat(int rank, const Heartbeat &beat, double now);
  /// `how`, if known, follows the rank's name: "was killed by signal 9".
  void noteDeath(int rank, const std::string &how, double now);
  void noteFailure(int rank, const Verdict &failure, double now);
  void noteStopRequest(double now);
  /// True if all ranks have now given theirs, and the same. The next call then
  /// starts a new round.
  bool noteFacts(int rank, const Facts &facts);

  /// Takes time in proportion to the ranks.
  std::optional<Verdict> judge(double now) const;

private:
  struct Seat {
    std::string host;
    bool hasArrived = false;
    Heartbeat beat;
    double heard = 0, progressed = 0;
    std::optional<std::string> death;
  };
  using Ranks = std::vector<int>;
  struct Failure {
    int rank;
    Verdict verdict;
    bool isRankZerosToo = false;
  };

  Ranks select(const std::function<bool(const Seat &)> &isChosen) const;
  std::string name(const Ranks &ranks) const;
  std::string describeWaits(const Ranks &culprits) const;
  std::string describeDifference() const;
  std::optional<Verdict> judgeTrouble(double now) const;
  std::optional<Verdict> judgeStall(double now) const;

  std::vector<Seat> seats;
  Pace pace;
  bool isLocal;
  int arrivals = 0, answers = 0;
  std::map<Facts, Ranks> opinions;
  /// The first death or failure is the cause; later ones follow from it.
  std::optional<double> troubleSince, stopSince;
  std::optional<Failure> failure;
  std::optional<Verdict> mismatch;
};

/// "rank 3" or "ranks 0-3, 7", of ascending numbers; a long list is cut short.
std::string nameRanks(const std::vector<int> &ranks);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LAUNCH_ROSTER_H
