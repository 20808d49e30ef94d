//===- CudaBackend.cpp - One rank per NVIDIA GPU --------------------------===//

#include "runtime/cuda/CudaBackend.h"

#include "runtime/cuda/Nccl.h"
#include "runtime/cuda/NcclCommunicator.h"
#include "runtime/program/HostMemory.h"
#include "runtime/program/Mesh.h"
#include "runtime/program/Walk.h"
#include "runtime/support/SharedLibrary.h"
#include "runtime/support/Text.h"

#include <cstdlib>

namespace oslo::runtime::cuda {
namespace {

constexpr uint32_t kMinComputeCapability = 80;

bool sharesGpu() {
  const char *value = std::getenv("OSLO_SHARE_GPU");
  return value && std::string_view(value) == "1";
}

/// As `srun --gpus-per-task=1` does, a launcher may show each rank only its
/// own.
bool seesOwnGpuAlone() {
  std::optional<Placement> placement = placementFromEnvironment();
  return placement && !placement->isSupervised() &&
         std::getenv("CUDA_VISIBLE_DEVICES") && countGpus() == 1;
}

int ordinalOf(int localRank) {
  return sharesGpu() || seesOwnGpuAlone() ? 0 : localRank;
}

void configureNccl(int rank) {
  // Connect at load, so that no step stalls or grows in memory.
  setenv("NCCL_RUNTIME_CONNECT", "0", /*overwrite=*/0);
  if (!sharesGpu())
    return;
  // NCCL refuses two ranks on one GPU, unless they seem to be on two hosts.
  setenv("NCCL_HOSTID", concat("oslo-rank-", rank).c_str(), /*overwrite=*/1);
  for (auto [name, value] : {std::pair{"NCCL_SOCKET_IFNAME", "lo"},
                             {"NCCL_NET", "Socket"},
                             {"NCCL_NET_PLUGIN", "none"},
                             {"NCCL_RAS_ENABLE", "0"}})
    setenv(name, value, /*overwrite=*/1);
}

void checkCapability(int ordinal) {
  if (computeCapability(ordinal) < kMinComputeCapability)
    fail("GPU ", ordinal, " is sm_", computeCapability(ordinal),
         ", but this program needs sm_", kMinComputeCapability, " or later");
}

std::string describeGpus() {
  int count = countGpus(), version = 0;
  checkCapability(/*ordinal=*/0);
  driver().cuDriverGetVersion(&version);
  return concat(count, " of sm_", computeCapability(0),
                ", under a driver for CUDA ", version / 1000, '.',
                version % 1000 / 10);
}

std::string describeNccl() {
  int version = 0;
  nccl().ncclGetVersion(&version);
  return concat(version / 10000, '.', version / 100 % 100, '.', version % 100,
                ", ", nccl().library.getPath());
}

/// cuDNN opens it for the engines that it compiles, and it opens its built-ins.
std::string findNvrtc() {
  const char *remedy = "cuDNN has fewer algorithms without it; install the "
                       "CUDA toolkit's NVRTC";
  SharedLibrary nvrtc(concat("libnvrtc.so.", CUDA_VERSION / 1000), remedy);
  int major = 0, minor = 0;
  reinterpret_cast<int (*)(int *, int *)>(nvrtc.find("nvrtcVersion"))(&major,
                                                                      &minor);
  std::string path = nvrtc.getPath();
  SharedLibrary builtIns(concat(path.substr(0, path.rfind('/') + 1),
                                "libnvrtc-builtins.so.", major, '.', minor),
                         remedy);
  return path;
}

} // namespace

std::vector<Need> CudaBackend::listNeeds(const program::Program *program) {
  bool isRequired = program != nullptr;
  std::vector<Need> needs{{"GPUs", describeGpus, isRequired},
                          {"cuBLASLt", [] { return loadCublasLt().getPath(); },
                           isRequired, /*travels=*/true}};
  if (!program || program::hasInstruction<program::Convolution>(
                      *program, [](const auto &) { return true; })) {
    needs.push_back({"cuDNN", [] { return loadCudnn().getPath(); }, isRequired,
                     /*travels=*/true});
    needs.push_back(
        {"NVRTC", findNvrtc, /*isRequired=*/false, /*travels=*/true});
  }
  if (!program || program::numRanks(program->mesh) > 1)
    needs.push_back({"NCCL", describeNccl, isRequired, /*travels=*/true});
  return needs;
}

void CudaBackend::checkMachine(const program::Program &program,
                               int localRanks) {
  int found = countGpus(), needed = ordinalOf(localRanks - 1) + 1;
  if (found < needed)
    fail("the plan needs ", needed, " GPUs on this machine, but found ", found,
         "; build it again with --cluster local, or check "
         "CUDA_VISIBLE_DEVICES");
  for (int ordinal = 0; ordinal < needed; ++ordinal)
    checkCapability(ordinal);
  if (program::numRanks(program.mesh) > 1)
    nccl();
  program::checkHostMemory(program, localRanks);
}

std::unique_ptr<Device> CudaBackend::makeDevice(const program::Program &program,
                                                const Placement &placement) {
  configureNccl(placement.rank);
  checkMachine(program, placement.localSize);
  return std::make_unique<CudaDevice>(program, placement.rank,
                                      ordinalOf(placement.localRank));
}

std::unique_ptr<Communicator>
CudaBackend::makeCommunicator(const program::Program &program,
                              const Placement &placement, Device &device) {
  return std::make_unique<NcclCommunicator>(program, placement,
                                            static_cast<CudaDevice &>(device));
}

} // namespace oslo::runtime::cuda
