//===- CpuBackend.cpp - Ranks on CPUs -------------------------------------===//

#include "runtime/cpu/CpuBackend.h"

#include "runtime/cpu/CpuCommunicator.h"
#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/MatmulKernel.h"
#include "runtime/cpu/ThreadPool.h"
#include "runtime/launch/SideChannel.h"
#include "runtime/program/HostMemory.h"
#include "runtime/program/Mesh.h"
#include "runtime/program/Walk.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <fstream>
#include <set>

namespace oslo::runtime::cpu {
namespace {

using program::Program;

/// LLVM's "sse4.2" and "avx512bf16" are Linux's "sse4_2" and "avx512_bf16".
std::string canonicalFeature(std::string name) {
  static const std::map<std::string, std::string> linuxNames{
      {"bmi", "bmi1"}, {"lzcnt", "abm"}, {"sse3", "pni"}};
  if (auto renamed = linuxNames.find(name); renamed != linuxNames.end())
    return renamed->second;
  std::erase_if(name, [](char c) { return c == '.' || c == '_' || c == '-'; });
  return name;
}

std::set<std::string> processorFeatures() {
  std::ifstream info("/proc/cpuinfo");
  std::string line;
  while (std::getline(info, line) && !line.starts_with("flags")) {
  }
  std::istringstream flags(line);
  std::set<std::string> features;
  for (std::string flag; flags >> flag;)
    features.insert(canonicalFeature(flag));
  return features;
}

void checkFeatures(const std::vector<std::string> &needed) {
  std::set<std::string> present = processorFeatures();
  std::string missing;
  for (const std::string &feature : needed)
    if (!present.contains(canonicalFeature(feature)))
      missing += (missing.empty() ? "" : ", ") + feature;
  if (!missing.empty())
    fail("this program's kernels need ", missing,
         ", which this processor lacks; build it again on this machine");
}

/// Rounded down, so 0 when ranks outnumber cores.
unsigned coresPerRank(const Placement &placement) {
  if (!placement.mayBeBound)
    return availableCores() / placement.localSize;
  return std::min(availableCores(),
                  std::thread::hardware_concurrency() / placement.localSize);
}

std::optional<unsigned> requestedThreads() {
  constexpr unsigned kMaxThreads = 4096;
  const char *text = std::getenv("OSLO_NUM_THREADS");
  if (!text)
    return std::nullopt;
  std::optional<unsigned> threads = parseNumber<unsigned>(text);
  if (!threads || *threads == 0 || *threads > kMaxThreads)
    fail("OSLO_NUM_THREADS must be from 1 to ", kMaxThreads, ", but is '", text,
         "'");
  return threads;
}

std::unique_ptr<Link> makeLink(const Program &program,
                               const Placement &placement) {
  const char *chosen = std::getenv("OSLO_CPU_LINK");
  std::string_view kind = chosen                     ? chosen
                          : placement.hasMpi         ? "mpi"
                          : placement.isOnOneMachine ? "memory"
                                                     : "tcp";
  placement.channel->agree({{"OSLO_CPU_LINK", std::string(kind)}});
  bool sharesCores = coresPerRank(placement) == 0;
  if (kind == "memory")
    return makeMemoryLink(placement, sharesCores);
  if (kind == "tcp")
    return makeTcpLink(placement);
  if (kind == "mpi" && placement.hasMpi)
    return makeMpiLink(program, placement, sharesCores);
  fail("OSLO_CPU_LINK must be memory, tcp or, under mpirun, mpi, but is '",
       kind, "'");
}

std::string describeProcessor(const Program *program) {
  checkFeatures(program ? program->code.cpuFeatures
                        : std::vector<std::string>{"avx2", "fma", "f16c"});
  std::set<std::string> present = processorFeatures();
  return concat(availableCores(),
                availableCores() == 1 ? " core with " : " cores with ",
                present.contains("avx512f") ? "AVX-512" : "AVX2",
                present.contains("avx512bf16") ? " and" : " and no",
                " bf16 instructions");
}

} // namespace

std::vector<Need> CpuBackend::listNeeds(const Program *program) {
  std::vector<Need> needs{{"processor",
                           [=] { return describeProcessor(program); },
                           /*isRequired=*/program != nullptr}};
  if (!program || program::numRanks(program->mesh) > 1)
    needs.push_back({"MPI", [] { return loadMpi().getPath(); }});
#ifdef OSLO_HAVE_ONEDNN
  if (!program || program::hasInstruction<program::Matmul>(
                      *program, [](const auto &product) {
                        return product.shape.operandType ==
                               program::DType::BF16;
                      }))
    needs.push_back({"oneDNN", [] { return loadOneDnn().getPath(); },
                     /*isRequired=*/false, /*travels=*/true});
#endif
  return needs;
}

void CpuBackend::checkMachine(const Program &program, int localRanks) {
  checkFeatures(program.code.cpuFeatures);
  program::checkHostMemory(program, localRanks);
}

std::unique_ptr<Device> CpuBackend::makeDevice(const Program &program,
                                               const Placement &placement) {
  return makeCpuDevice(
      program, program::stageAt(program, placement.rank),
      requestedThreads().value_or(std::max(1U, coresPerRank(placement))));
}

std::unique_ptr<Communicator>
CpuBackend::makeCommunicator(const Program &program, const Placement &placement,
                             Device &device) {
  return makeCpuCommunicator(program, placement,
                             placement.size > 1 ? makeLink(program, placement)
                                                : nullptr);
}

} // namespace oslo::runtime::cpu
