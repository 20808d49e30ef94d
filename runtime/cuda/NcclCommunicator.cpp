//===- NcclCommunicator.cpp - Collectives between GPUs --------------------===//

#include "runtime/cuda/NcclCommunicator.h"

#include "runtime/cuda/Nccl.h"
#include "runtime/launch/SideChannel.h"
#include "runtime/program/Mesh.h"
#include "runtime/program/Pairings.h"
#include "runtime/program/Walk.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace oslo::runtime::cuda {

using program::CollectiveKind;

namespace {

/// More than the queue lets the host run ahead, on two streams.
constexpr size_t kOperationsInFlight = 256;

ncclDataType_t dataTypeOf(program::DType type) {
  switch (type) {
  case program::DType::F32:
    return ncclFloat32;
  case program::DType::BF16:
    return ncclBfloat16;
  case program::DType::F16:
    return ncclFloat16;
  case program::DType::I32:
    return ncclInt32;
  case program::DType::Bool:
    return ncclUint8;
  }
  fail("found an unknown element type in a collective");
}

bool isExchange(const program::Collective &collective) {
  return collective.kind == CollectiveKind::AllToAll ||
         collective.kind == CollectiveKind::Permute;
}

/// In a group, NCCL copies what a rank sends to itself.
void postExchange(const program::Collective &collective,
                  const std::byte *source, std::byte *destination,
                  MarksOnHost marks, ncclComm_t comm, int self, int ranks,
                  CUstream stream) {
  program::forEachPairing(
      collective, self, ranks, [&](program::Pairing pairing) {
        auto send = [&](uint64_t offset, uint64_t bytes) {
          nccl().ncclSend(source + offset, bytes, ncclUint8, int(pairing.to),
                          comm, stream);
        };
        auto receive = [&](uint64_t offset, uint64_t bytes) {
          nccl().ncclRecv(destination + offset, bytes, ncclUint8,
                          int(pairing.from), comm, stream);
        };
        forEachMessage(collective, marks.sent, pairing.sent, pairing.bytes,
                       send);
        forEachMessage(collective, marks.received, pairing.received,
                       pairing.bytes, receive);
      });
}

void postCollective(const program::Collective &collective,
                    const std::byte *source, std::byte *destination,
                    ncclComm_t comm, int ranks, CUstream stream) {
  ncclDataType_t type = dataTypeOf(collective.type);
  ncclRedOp_t reduction =
      collective.reduction == program::Reduction::Sum ? ncclSum : ncclMax;
  if (collective.kind == CollectiveKind::AllReduce)
    return nccl().ncclAllReduce(source, destination,
                                collective.blocks * collective.count, type,
                                reduction, comm, stream);

  uint64_t small = collective.count * byteWidth(collective.type);
  uint64_t large = small * ranks;
  for (int64_t block = 0; block < collective.blocks; ++block) {
    if (collective.kind == CollectiveKind::AllGather)
      nccl().ncclAllGather(source + block * small, destination + block * large,
                           collective.count, type, comm, stream);
    else
      nccl().ncclReduceScatter(source + block * large,
                               destination + block * small, collective.count,
                               type, reduction, comm, stream);
  }
}

/// Asks NCCL to start the kernels of all communicators in the order of the
/// host's calls, whatever their streams, and says whether it will. Without that
/// order, two streams could wait for each other.
bool orderLaunches() {
  constexpr const char *kVariable = "NCCL_LAUNCH_ORDER_IMPLICIT";
  int version = 0;
  nccl().ncclGetVersion(&version);
  if (version < NCCL_VERSION(2, 26, 0))
    return false;
  setenv(kVariable, "1", /*overwrite=*/0);
  return std::getenv(kVariable) == std::string_view("1");
}

} // namespace

//===----------------------------------------------------------------------===//
// Waiting
//===----------------------------------------------------------------------===//

void NcclCommunicator::look(std::chrono::duration<double> waited) try {
  constexpr std::chrono::milliseconds kInterval(20);
  SideChannel &channel = *placement.channel;
  channel.check();
  if (waited - lastLook < kInterval)
    return;
  lastLook = waited;
  if (auto running = onHost ? onHost : trail.findRunning())
    channel.enter(*running);
  else
    channel.leave();
  for (const auto &[members, team] : teams)
    if (team.comm)
      isIdle(team);
} catch (const Error &) {
  abortAll();
  throw;
}

void NcclCommunicator::noteEnd() {
  lastLook = {};
  placement.channel->leave();
}

/// Throws if NCCL has met a failure.
bool NcclCommunicator::isIdle(const Team &team) {
  ncclResult_t state = ncclSuccess;
  nccl().ncclCommGetAsyncError(team.comm.get(), &state);
  try {
    check(state, "communication with another rank");
  } catch (const Error &error) {
    abortAll();
    placement.channel->failUnlessExplained(error.what());
  }
  return state == ncclSuccess;
}

/// Ends NCCL's kernels, which could spin on the GPU for ever. In one group,
/// since a lone abort waits for the device, and so for another team's kernel.
void NcclCommunicator::abortAll() {
  if (std::ranges::none_of(
          teams, [](const auto &entry) { return bool(entry.second.comm); }))
    return;
  nccl().ncclGroupStart.unchecked();
  for (auto &[members, team] : teams)
    team.comm.reset();
  nccl().ncclGroupEnd.unchecked();
}

void NcclCommunicator::awaitIdle(const Team &team, Operation operation) {
  onHost = operation;
  device.queue().waitUntil([&] { return isIdle(team); });
  onHost.reset();
}

template <typename Post>
void NcclCommunicator::submit(const Team &team, Operation operation,
                              std::optional<uint32_t> event, Post post) {
  Lane lane = operation.kind == Operation::Kind::Transfer ? Lane::Transfers
                                                          : Lane::Collectives;
  device.queue().submitBeside(lane, event, [&](CUstream stream) {
    trail.record(operation, stream, [&] {
      nccl().ncclGroupStart();
      post(stream);
      nccl().ncclGroupEnd();
      // Or the events that mark its end could get ahead of NCCL's kernel.
      awaitIdle(team, operation);
    });
  });
}

void NcclCommunicator::maxOver(const Team &team, std::span<uint64_t> words) {
  device.upload(device.scratch(), words.data(), words.size_bytes());
  if (team.size > 1)
    submit(team, {Operation::Kind::Agreement}, /*event=*/std::nullopt,
           [&](CUstream stream) {
             nccl().ncclAllReduce(device.scratch(), device.scratch(),
                                  words.size(), ncclUint64, ncclMax,
                                  team.comm.get(), stream);
           });
  device.download(words.data(), device.scratch(), words.size_bytes());
}

//===----------------------------------------------------------------------===//
// Connecting
//===----------------------------------------------------------------------===//

NcclCommunicator::NcclCommunicator(const program::Program &program,
                                   const Placement &placement,
                                   CudaDevice &device)
    : program(program), placement(placement), device(device),
      trail(placement.size > 1 ? kOperationsInFlight : 0) {
  if (program.stages.size() > 1 && orderLaunches())
    device.queue().separateTransfers();
  if (placement.size > 1)
    device.queue().setWatchdog(this);
  try {
    connectAll();
  } catch (...) {
    device.queue().setWatchdog(nullptr);
    abortAll();
    throw;
  }
}

NcclCommunicator::~NcclCommunicator() { device.queue().setWatchdog(nullptr); }

/// All ranks go through the groups in one order, so no wait is circular.
void NcclCommunicator::connectAll() {
  std::vector<int> everyone(placement.size);
  std::iota(everyone.begin(), everyone.end(), 0);
  // A communicator takes memory, so those of other stages are left out.
  std::map<uint32_t, std::vector<int>> used;
  std::set<std::vector<int>> withTensors;
  if (program.stages.size() > 1)
    withTensors.insert(everyone);
  program::forEachInstruction<program::Collective>(
      program, program::stageAt(program, placement.rank), [&](const auto &op) {
        auto [entry, isNew] = used.try_emplace(op.group);
        if (isNew)
          entry->second = program::groupMembers(
              program.mesh, program.groups[op.group], placement.rank);
        if (op.kind != CollectiveKind::AllReduce || op.blocks * op.count != 1)
          withTensors.insert(entry->second);
      });

  world =
      &connect(everyone, program.groups.size(), withTensors.contains(everyone));
  groups.resize(program.groups.size());
  for (const auto &[index, members] : used)
    groups[index] = &connect(members, index, withTensors.contains(members));
  warmTransfers();
  warmExchanges();
}

const NcclCommunicator::Team &
NcclCommunicator::connect(const std::vector<int> &members, size_t index,
                          bool carriesTensors) {
  auto [entry, isNew] = teams.try_emplace(members);
  Team &team = entry->second;
  team.size = static_cast<int>(members.size());
  if (!isNew || team.size <= 1)
    return team;

  auto position = std::ranges::find(members, placement.rank) - members.begin();
  team.self = static_cast<int>(position);
  std::string key = concat("nccl-", index, '-', members.front());
  ncclUniqueId id;
  if (position == 0) {
    nccl().ncclGetUniqueId(&id);
    placement.channel->publish(key, {id.internal, sizeof(id.internal)});
  } else {
    placement.channel->lookUp(key).copy(id.internal, sizeof(id.internal));
  }

  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  // Each channel has megabytes of buffers, which single numbers do not need.
  if (!carriesTensors)
    config.maxCTAs = 2;
  ncclComm_t comm = nullptr;
  nccl().ncclCommInitRankConfig(&comm, team.size, id, position, &config);
  team.comm = {comm, nccl().ncclCommAbort.unchecked};
  awaitIdle(team, {Operation::Kind::Start});
  uint64_t word = 0;
  maxOver(team, {&word, 1});
  return team;
}

/// NCCL connects two ranks, and allocates for them, at their first message.
void NcclCommunicator::warmTransfers() {
  const program::Stage &stage = program::stageAt(program, placement.rank);
  std::set<int64_t> destinations, sources;
  program::forEachInstruction<program::Transfer>(
      program, stage, [&](const auto &op) {
        for (const program::Message &message : op.sends)
          destinations.insert(message.stage);
        for (const program::Message &message : op.receives)
          sources.insert(message.stage);
      });

  std::byte *next = device.scratch();
  auto oneByteEach = [&](const std::set<int64_t> &stages) {
    std::vector<PeerBuffer> buffers;
    for (int64_t peer : stages)
      buffers.push_back(
          {program::peerInStage(program.mesh, placement.rank, peer), next++,
           1});
    return buffers;
  };
  transfer(oneByteEach(destinations), oneByteEach(sources),
           /*event=*/std::nullopt);
  device.queue().drain();
}

/// The ranks of a stage find its exchanges in one order.
void NcclCommunicator::warmExchanges() {
  std::set<std::pair<const Team *, std::vector<int64_t>>> warmed;
  program::forEachInstruction<program::Collective>(
      program, program::stageAt(program, placement.rank),
      [&](program::Collective small) {
        const Team *team = groups[small.group];
        if (!isExchange(small) || !warmed.emplace(team, small.sources).second)
          return;
        small.type = program::DType::Bool;
        small.blocks = 1;
        small.count = team->size;
        small.event = std::nullopt;
        collective(small, device.scratch(), device.scratch() + team->size,
                   /*marks=*/{});
      });
  device.queue().drain();
}

//===----------------------------------------------------------------------===//
// Operations
//===----------------------------------------------------------------------===//

void NcclCommunicator::collective(const program::Collective &collective,
                                  const void *source, void *destination,
                                  MarksOnHost marks) {
  const Team &team = *groups[collective.group];
  if (team.size == 1)
    return device.queue().submitBeside(
        Lane::Collectives, collective.event, [&](CUstream stream) {
          enqueueCopy(destination, source,
                      collective.blocks * collective.count *
                          byteWidth(collective.type),
                      stream);
        });
  submit(team, Operation::of(program, collective), collective.event,
         [&](CUstream stream) {
           const auto *from = static_cast<const std::byte *>(source);
           auto *to = static_cast<std::byte *>(destination);
           if (isExchange(collective))
             postExchange(collective, from, to, marks, team.comm.get(),
                          team.self, team.size, stream);
           else
             postCollective(collective, from, to, team.comm.get(), team.size,
                            stream);
         });
}

void NcclCommunicator::transfer(std::span<const PeerBuffer> sends,
                                std::span<const PeerBuffer> receives,
                                std::optional<uint32_t> event) {
  if (sends.empty() && receives.empty())
    return;
  submit(*world, {Operation::Kind::Transfer}, event, [&](CUstream stream) {
    for (const PeerBuffer &send : sends)
      nccl().ncclSend(send.data, send.bytes, ncclUint8, send.rank,
                      world->comm.get(), stream);
    for (const PeerBuffer &receive : receives)
      nccl().ncclRecv(receive.data, receive.bytes, ncclUint8, receive.rank,
                      world->comm.get(), stream);
  });
}

void NcclCommunicator::replaceByMax(std::span<uint64_t> words) {
  maxOver(*world, words);
}

} // namespace oslo::runtime::cuda
