//===- Placement.cpp - Which rank this process is -------------------------===//

#include "runtime/launch/Placement.h"

#include "runtime/support/Hash.h"
#include "runtime/support/Text.h"

#include <array>
#include <cstdlib>

namespace oslo::runtime {
namespace {

/// The variables by which a launcher tells a process its place.
struct Convention {
  const char *rank, *size, *localRank, *localSize;
};

/// Innermost first: ranks inherit the variables of the job around them.
constexpr std::array kConventions{
    Convention{kRankVariable, kSizeVariable, kRankVariable, kSizeVariable},
    Convention{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
               "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    Convention{"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    Convention{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID",
               "SLURM_STEP_TASKS_PER_NODE"},
};

bool isInUse(const Convention &convention) {
  return std::getenv(convention.rank) && std::getenv(convention.size) &&
         std::getenv(convention.localRank) && std::getenv(convention.localSize);
}

/// Reads the leading number, since srun writes counts as "8(x2),4".
int readNumber(const char *variable) {
  std::string_view text = std::getenv(variable);
  std::optional<int> number =
      parseNumber<int>(text.substr(0, text.find_first_of("(,")));
  if (!number || *number < 0)
    fail(variable, " must be a whole number, but is '", text, "'");
  return *number;
}

/// The same on all ranks of an outside launcher, and unlike that of other jobs.
std::string jobName() {
  std::string identity;
  for (const char *variable :
       {"PMIX_NAMESPACE", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT",
        "MASTER_PORT", "SLURM_JOB_ID", "SLURM_STEP_ID"})
    if (const char *value = std::getenv(variable))
      identity += concat(variable, "=", value, ";");
  return concat(".rendezvous-", std::hex, hashBytes(identity));
}

} // namespace

std::optional<Placement> placementFromEnvironment() {
  for (const Convention &convention : kConventions) {
    if (!isInUse(convention))
      continue;
    const char *folder = std::getenv(kRendezvousVariable);
    Placement placement{
        readNumber(convention.rank),      readNumber(convention.size),
        readNumber(convention.localRank), readNumber(convention.localSize),
        folder ? folder : jobName(),      folder != nullptr};
    if (placement.rank >= placement.size ||
        placement.localRank >= placement.localSize)
      fail("the launcher calls this rank ", placement.rank, " of ",
           placement.size, ", and ", placement.localRank, " of ",
           placement.localSize, " on its machine; ranks count from 0");
    // A job of one task, such as an interactive shell, leaves the ranks to us.
    return placement.size > 1 ? std::optional(placement) : std::nullopt;
  }
  return std::nullopt;
}

} // namespace oslo::runtime
