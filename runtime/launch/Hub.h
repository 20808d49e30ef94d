//===- Hub.h - The middle of the side channel -------------------*- C++ -*-===//
//
// Every rank keeps one connection to the hub, apart from the links that carry
// tensors. The launcher holds it, or rank 0 if the launcher is not ours.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_LAUNCH_HUB_H
#define OSLO_RUNTIME_LAUNCH_HUB_H

#include "runtime/launch/Door.h"
#include "runtime/launch/Line.h"
#include "runtime/launch/Roster.h"

namespace oslo::runtime {

/// For one thread.
class Hub {
public:
  struct Settings {
    /// What ranks call its holder: "the launcher".
    std::string holder;
    /// Where it listens; see `Door`.
    std::vector<std::string> addresses;
    /// By rank; see `Roster`.
    std::vector<std::string> hosts;
    Pace pace;
  };

  explicit Hub(const Settings &settings);

  const Invitation &invitation() const { return door.invitation(); }

  /// Answers the ranks for at most a beat.
  void serve();
  /// For a launcher that has seen a process end.
  void noteDeath(int rank, const std::string &how);
  bool hasTrouble() const { return roster.hasTrouble(); }
  bool isFull() const { return roster.isFull(); }

  /// Once either is set, the ranks have been told, and the run is over.
  const std::optional<Verdict> &verdict() const { return judged; }
  std::optional<int> finalStatus() const;
  bool isOver() const { return judged || finalStatus(); }

private:
  struct Guest {
    Line line;
    uint32_t rank;
    bool isSeated = false;
  };

  void admit();
  void listenTo(int descriptor, double now);
  void answer(Guest &guest, const Line::Note &note, double now);
  void tellAll(Topic topic, const Fields &fields = {});

  std::string holder;
  Pace pace;
  WakingClock clock;
  Roster roster;
  Door door;
  Poller poller;
  std::map<int, Guest> guests; ///< By descriptor.
  std::vector<Line *> lines;   ///< By rank; null while it is absent.
  std::map<std::string, std::string> values;
  std::multimap<std::string, int> wanted;
  double nextJudgement = 0;
  int finished = 0, status = 0;
  std::optional<Verdict> judged;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LAUNCH_HUB_H
