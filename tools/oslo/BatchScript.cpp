//===- BatchScript.cpp - A Slurm job that outlasts its time limit ---------===//

#include "tools/oslo/BatchScript.h"

#include "runtime/launch/Signals.h"
#include "runtime/support/Shell.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace llvm;
using namespace oslo;

constexpr StringLiteral kScript = R"sh(#!/bin/bash
# Trains until the run is done, over as many time limits as that takes:
#
#     sbatch --time=24:00:00 {0}.sbatch --data FILE --steps N --out DIR
#
# Options before the script's name go to Slurm, and override those below.
# Flags after it go to the trainer's `fit`.
#SBATCH --job-name={0}
{1}#SBATCH --signal=USR1@{2}
#SBATCH --requeue
#SBATCH --open-mode=append

trainer={3}

# Slurm sends TERM when it cancels or preempts the job, and then settles the
# job's fate itself. The shell stays until the ranks have saved.
ended_by_slurm=
trap 'ended_by_slurm=yes' TERM

srun --kill-on-bad-exit=1 --distribution=block,Pack \
  ${{SLURM_CPUS_PER_TASK:+--cpus-per-task="$SLURM_CPUS_PER_TASK"} \
  "$trainer" fit --resume --config='{{"save_every":"30m","keep_last":3}' "$@"
status=$?

# The ranks got USR1 ahead of the time limit, saved, and have steps left.
if [ "$status" = {4} ] && [ -z "$ended_by_slurm" ]; then
  exec scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
)sh";

static double getNumber(const json::Object &object, StringRef key) {
  return object.getNumber(key).value_or(0);
}

static std::string formatResources(const Cluster &cluster,
                                   const json::Object &plan) {
  constexpr double kMebibyte = 1 << 20;
  // The threads of a GPU rank: its own, NCCL's, the reader and the writer.
  constexpr int64_t kCoresPerGpu = 4;
  constexpr double kSpareMebibytesOnCpu = 512, kSpareMebibytesPerGpu = 8192;

  std::string lines;
  auto ask = [&](const Twine &option) {
    lines += ("#SBATCH --" + option + "\n").str();
  };
  bool hasGpus = cluster.target == Target::Cuda;
  int64_t perNode = std::min(cluster.devices, cluster.devicesPerNode);
  ask("nodes=" + Twine(divideCeilSigned(cluster.devices, perNode)));
  ask("ntasks=" + Twine(cluster.devices));
  if (cluster.devices % perNode == 0)
    ask("ntasks-per-node=" + Twine(perNode));
  if (hasGpus)
    ask("gpus-per-node=" + Twine(perNode));
  ask("cpus-per-task=" +
      Twine(hasGpus ? kCoresPerGpu : cluster.multiprocessors));

  // A checkpoint's snapshot is at most all that the rank holds.
  double device = getNumber(plan, "peak_bytes"),
         host = getNumber(plan, "host_bytes");
  double held = host + (hasGpus ? 0 : device);
  double wanted = (held + device + host) / kMebibyte +
                  (hasGpus ? kSpareMebibytesPerGpu : kSpareMebibytesOnCpu);
  // Slurm takes 0 for all that a node has.
  bool wantsAll = wanted * kMebibyte >
                  cluster.hostMemoryBytes + (hasGpus ? 0 : cluster.memoryBytes);
  ask("mem=" +
      (wantsAll ? "0" : itostr(perNode * int64_t(std::ceil(wanted))) + "M"));
  return lines;
}

/// To end the running step and write a checkpoint, in whole minutes.
static int64_t getWarningSeconds(const Cluster &cluster,
                                 const json::Object &plan) {
  constexpr double kLeastSeconds = 120, kMostSeconds = 65520;
  // A master copy, two moments and an average, to a slow shared disk.
  constexpr double kBytesPerParameter = 16, kNodeBytesPerSecond = 5e8,
                   kDiskBytesPerSecond = 1e10;
  double nodes = divideCeilSigned(cluster.devices, cluster.devicesPerNode);
  double writing = kBytesPerParameter *
                   getNumber(*plan.getObject("model"), "trained_parameters") /
                   std::min(nodes * kNodeBytesPerSecond, kDiskBytesPerSecond);
  double seconds =
      kLeastSeconds + 2 * getNumber(plan, "step_seconds") + writing;
  return 60 * int64_t(std::round(std::min(seconds, kMostSeconds) / 60));
}

/// sbatch looks for options line by line, and knows nothing of quotes.
static std::string quoteOnOneLine(StringRef text) {
  std::string word;
  for (char letter : runtime::quoteForShell(text))
    word += letter == '\n'   ? R"('$'\n'')"
            : letter == '\r' ? R"('$'\r'')"
                             : std::string(1, letter);
  return word;
}

std::string oslo::formatBatchScript(const std::filesystem::path &binary,
                                    const Cluster &cluster,
                                    const json::Object &plan) {
  // Slurm's options cannot be quoted as the shell's words can.
  std::string name = binary.filename();
  std::ranges::replace_if(
      name, [](char c) { return !isAlnum(c) && c != '.' && c != '-'; }, '_');
  return formatv(kScript.data(), name, formatResources(cluster, plan),
                 getWarningSeconds(cluster, plan),
                 quoteOnOneLine(absolute(binary).string()),
                 runtime::kStoppedStatus);
}
