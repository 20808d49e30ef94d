//===- Placement.h - Which rank this process is -----------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_LAUNCH_PLACEMENT_H
#define OSLO_RUNTIME_LAUNCH_PLACEMENT_H

#include <optional>
#include <string>

namespace oslo::runtime {

class SideChannel;

struct Placement {
  /// The launcher's number at first. A back end gets the rank in the mesh.
  int rank = 0, size = 1;
  /// Among the ranks of this machine.
  int localRank = 0, localSize = 1;
  /// Whether all ranks are known to be on this machine.
  bool isOnOneMachine = true;
  /// Whether Open MPI's launcher started this process.
  bool hasMpi = false;
  /// Whether this process may have been bound to its share of the cores.
  bool mayBeBound = false;
  /// The process of torchrun, mpirun or srun that started this one, or 0. A
  /// script that only sets their variables is free to end before its ranks.
  int parent = 0;
  /// From `launchRanks`, if that started this process.
  std::string invitation = {};
  /// Otherwise a word that is the same on all ranks, and unlike other jobs'.
  std::string job = {};
  /// Once the ranks have met. Null for a rank that runs alone.
  SideChannel *channel = nullptr;

  /// Whether our launcher speaks for this rank.
  bool isSupervised() const { return !invitation.empty(); }
};

/// Set by `launchRanks` for the processes that it starts.
inline constexpr const char *kRankVariable = "OSLO_RANK";
inline constexpr const char *kSizeVariable = "OSLO_SIZE";
inline constexpr const char *kLocalRankVariable = "OSLO_LOCAL_RANK";
inline constexpr const char *kLocalSizeVariable = "OSLO_LOCAL_SIZE";
inline constexpr const char *kInvitationVariable = "OSLO_INVITATION";

/// Recognises ranks started by `launchRanks`, torchrun, mpirun and srun.
std::optional<Placement> placementFromEnvironment();

/// Keeps this thread, and those that it starts, on the rank's share of the
/// allowed cores. Neighbours share a socket.
void bindToCores(const Placement &placement);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LAUNCH_PLACEMENT_H
