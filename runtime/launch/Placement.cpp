//===- Placement.cpp - Which rank this process is -------------------------===//

#include "runtime/launch/Placement.h"

#include "runtime/support/Hash.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sched.h>
#include <unistd.h>

namespace oslo::runtime {
namespace {

/// The variables by which a launcher tells a process its place.
struct Convention {
  const char *rank, *size, *localRank, *localSize;
  /// Those that tell one of its jobs from another.
  std::array<const char *, 2> job;
};

/// Innermost first: ranks inherit the variables of the job around them.
constexpr std::array kConventions{
    Convention{kRankVariable,
               kSizeVariable,
               kLocalRankVariable,
               kLocalSizeVariable,
               {"", ""}},
    Convention{"RANK",
               "WORLD_SIZE",
               "LOCAL_RANK",
               "LOCAL_WORLD_SIZE",
               {"TORCHELASTIC_RUN_ID", "MASTER_PORT"}},
    Convention{"OMPI_COMM_WORLD_RANK",
               "OMPI_COMM_WORLD_SIZE",
               "OMPI_COMM_WORLD_LOCAL_RANK",
               "OMPI_COMM_WORLD_LOCAL_SIZE",
               {"PMIX_NAMESPACE", "OMPI_MCA_orte_hnp_uri"}},
    // MPICH's Hydra, which Intel MPI and MVAPICH use too. It names no job.
    Convention{
        "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", {"", ""}},
    Convention{"SLURM_PROCID",
               "SLURM_STEP_NUM_TASKS",
               "SLURM_LOCALID",
               "SLURM_STEP_TASKS_PER_NODE",
               {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
};
constexpr const Convention &kOurs = kConventions[0], &kTorch = kConventions[1],
                           &kMpi = kConventions[2], &kHydra = kConventions[3],
                           &kSlurm = kConventions[4];

std::string_view textOf(const char *variable) {
  const char *text = std::getenv(variable);
  return text ? text : "";
}

int toNumber(const char *variable, std::string_view text) {
  std::optional<int> number = parseNumber<int>(text);
  if (!number || *number < 0)
    fail(variable, " must be a whole number, but is '", textOf(variable), "'");
  return *number;
}

int readNumber(const char *variable) {
  return toNumber(variable, textOf(variable));
}

/// srun lists the tasks of all nodes, as "8(x2),4".
int readTasksOfNode(const char *variable) {
  int node = textOf("SLURM_NODEID").empty() ? 0 : readNumber("SLURM_NODEID");
  std::istringstream list{std::string(textOf(variable))};
  for (std::string entry; std::getline(list, entry, ',');) {
    size_t times = entry.find("(x");
    node -= times == std::string::npos
                ? 1
                : toNumber(variable,
                           entry.substr(times + 2, entry.size() - times - 3));
    if (node < 0)
      return toNumber(variable, entry.substr(0, times));
  }
  fail(variable, " is '", textOf(variable), "', which has no entry for node ",
       textOf("SLURM_NODEID"));
}

Placement readPlacement(const Convention &convention) {
  Placement placement{readNumber(convention.rank), readNumber(convention.size),
                      readNumber(convention.localRank)};
  // Scripts that stand in for torchrun often leave the local size out.
  bool knowsLocalSize = !textOf(convention.localSize).empty();
  placement.localSize = !knowsLocalSize ? placement.localRank + 1
                        : &convention == &kSlurm
                            ? readTasksOfNode(convention.localSize)
                            : readNumber(convention.localSize);
  if (placement.rank >= placement.size ||
      placement.localRank >= placement.localSize)
    fail("the launcher calls this rank ", placement.rank, " of ",
         placement.size, ", and ", placement.localRank, " of ",
         placement.localSize, " on its machine; ranks count from 0");
  placement.isOnOneMachine =
      knowsLocalSize && placement.localSize == placement.size;
  placement.hasMpi = &convention == &kMpi;
  placement.mayBeBound = &convention != &kOurs;
  if (!textOf(convention.job[0]).empty())
    placement.parent = ::getppid();
  if (&convention == &kOurs)
    placement.invitation = textOf(kInvitationVariable);
  placement.job =
      concat(std::hex, hashBytes(concat(textOf(convention.job[0]), ";",
                                        textOf(convention.job[1]))));
  return placement;
}

int readTopology(int cpu, const char *name) {
  int value = 0;
  std::ifstream(
      concat("/sys/devices/system/cpu/cpu", cpu, "/topology/", name)) >>
      value;
  return value;
}

} // namespace

std::optional<Placement> placementFromEnvironment() {
  for (const Convention &convention : kConventions) {
    if (textOf(convention.rank).empty() || textOf(convention.size).empty() ||
        textOf(convention.localRank).empty())
      continue;
    Placement placement = readPlacement(convention);
    // A step of one task, such as an interactive shell, leaves the ranks to us.
    if (&convention == &kSlurm && placement.size == 1)
      break;
    return placement;
  }
  // Each of those processes would else start all ranks.
  for (const Convention &convention : {kTorch, kHydra})
    if (!textOf(convention.rank).empty() &&
        textOf(convention.localRank).empty() &&
        parseNumber<int>(textOf(convention.size)) > 1)
      fail(convention.rank, " and ", convention.size, " are set, but not ",
           convention.localRank,
           "; set it too, or unset them to let the binary start its own ranks");
  return std::nullopt;
}

void bindToCores(const Placement &placement) {
  cpu_set_t set;
  if (::sched_getaffinity(/*pid=*/0, sizeof(set), &set) != 0)
    fail("cannot bind this rank to cores: ", describeErrno(errno));
  std::vector<std::array<int, 3>> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu)
    if (CPU_ISSET(cpu, &set))
      cpus.push_back({readTopology(cpu, "physical_package_id"),
                      readTopology(cpu, "core_id"), cpu});
  std::ranges::sort(cpus);
  size_t first = cpus.size() * placement.localRank / placement.localSize;
  size_t end = cpus.size() * (placement.localRank + 1) / placement.localSize;
  CPU_ZERO(&set);
  for (size_t i = first; i < std::max(end, first + 1); ++i)
    CPU_SET(cpus[i].back(), &set);
  if (::sched_setaffinity(/*pid=*/0, sizeof(set), &set) != 0)
    fail("cannot bind this rank to cores: ", describeErrno(errno));
}

} // namespace oslo::runtime
