//===- Executor.cpp - Runs a stage's programs -----------------------------===//

#include "runtime/execute/Executor.h"

#include "runtime/program/Attention.h"
#include "runtime/program/Walk.h"

#include <algorithm>

namespace oslo::runtime {

using namespace program;

Lane laneOf(const Instruction &instruction) {
  if (const auto *copy = std::get_if<Copy>(&instruction))
    return copy->toHost ? Lane::ToHost : Lane::ToDevice;
  if (std::holds_alternative<Collective>(instruction))
    return Lane::Collectives;
  return std::holds_alternative<Transfer>(instruction) ? Lane::Transfers
                                                       : Lane::Compute;
}

Executor::Executor(const Rank &rank)
    : rank(rank), hostPool(rank.device.hostPool()),
      arguments(rank.program.routines.size()) {
  auto reserveBuffers = [&](const auto &op) {
    buffers.reserve(op.buffers.size());
  };
  forEachInstruction<Launch>(rank.program, rank.stage(), reserveBuffers);
  forEachInstruction<Attention>(rank.program, rank.stage(), reserveBuffers);
  forEachInstruction<Collective>(
      rank.program, rank.stage(), [&](const Collective &op) {
        sentMarks.reserve(op.marks ? op.marks->slices : 0);
        receivedMarks.reserve(sentMarks.capacity());
      });
  forEachInstruction<Transfer>(rank.program, rank.stage(),
                               [&](const Transfer &transfer) {
                                 sends.reserve(transfer.sends.size());
                                 receives.reserve(transfer.receives.size());
                               });
  forEachInstruction<Call>(rank.program, rank.stage(), [&](const Call &call) {
    arguments.at(call.routine).reserve(call.arguments.size());
  });
}

void Executor::start(const Routine &entry, const Settings &given,
                     bool withMarks) {
  isMarking = withMarks;
  settings = given;
  std::ranges::copy(rank.coordinates(), settings.begin());
  run(entry, {rank.device.arena(), {}});
}

void Executor::runStep(const Settings &stepSettings, bool withMarks) {
  start(rank.stage().step, stepSettings, withMarks);
}

void Executor::evaluate(const Settings &batchSettings) {
  start(rank.stage().evaluate.body, batchSettings, /*withMarks=*/false);
}

void Executor::predict(const Settings &batchSettings,
                       const OutputSink &outputSink) {
  sink = &outputSink;
  start(rank.stage().predict.body, batchSettings, /*withMarks=*/false);
  sink = nullptr;
}

void Executor::runAlone(const Instruction &instruction) {
  std::visit([&](const auto &op) { run(op, {rank.device.arena(), {}}); },
             instruction);
}

void Executor::run(const Routine &routine, const Frame &frame) {
  for (const Instruction &instruction : routine.body) {
    std::visit([&](const auto &op) { run(op, frame); }, instruction);
    if (isMarking && !std::holds_alternative<Call>(instruction))
      rank.device.mark(laneOf(instruction));
  }
}

void Executor::run(const Launch &launch, const Frame &frame) {
  enterHop(launch.hop, rank.program.mesh, settings);
  rank.device.launch(launch.kernel, resolve(launch.buffers, frame, buffers),
                     settings);
}

void Executor::run(const Matmul &matmul, const Frame &frame) {
  void *a = resolve(matmul.a, frame), *b = resolve(matmul.b, frame);
  void *c = resolve(matmul.c, frame);
  if (matmul.groups)
    return rank.device.groupedMatmul(matmul.shape, a, b, c,
                                     resolve(*matmul.groups, frame));
  auto find = [&](const std::optional<Ref> &ref) {
    return ref ? resolve(*ref, frame) : nullptr;
  };
  const std::optional<Epilogue> &epilogue = matmul.epilogue;
  if (epilogue &&
      rank.device.matmulAndAdd(matmul.shape, a, b, c, find(epilogue->bias),
                               find(epilogue->addend)))
    return;
  rank.device.matmul(matmul.shape, a, b, c);
  if (epilogue)
    run(epilogue->fallback, frame);
}

void Executor::run(const Convolution &convolution, const Frame &frame) {
  rank.device.convolve(convolution.shape, resolve(convolution.lhs, frame),
                       resolve(convolution.rhs, frame),
                       resolve(convolution.result, frame),
                       resolve(convolution.scratch, frame));
}

void Executor::run(const Attention &attention, const Frame &frame) {
  enterHop(attention.hop, rank.program.mesh, settings);
  rank.device.attention(attention.shape,
                        resolve(attention.buffers, frame, buffers), settings);
}

void Executor::run(const Collective &collective, const Frame &frame) {
  MarksOnHost onHost;
  if (const std::optional<Marks> &marks = collective.marks) {
    auto download = [&](const Ref &ref, std::vector<int32_t> &storage) {
      storage.resize(marks->slices);
      rank.device.download(storage.data(), resolve(ref, frame),
                           storage.size() * sizeof(int32_t));
      return std::span(storage);
    };
    onHost = {download(marks->sent, sentMarks),
              download(marks->received, receivedMarks)};
  }
  rank.communicator.collective(collective, resolve(collective.source, frame),
                               resolve(collective.destination, frame), onHost);
}

void Executor::run(const Transfer &transfer, const Frame &frame) {
  rank.communicator.transfer(resolve(transfer.sends, frame, sends),
                             resolve(transfer.receives, frame, receives),
                             transfer.event);
}

void Executor::run(const Copy &copy, const Frame &frame) {
  rank.device.startCopy(resolve(copy.destination, frame),
                        resolve(copy.source, frame), copy.bytes, copy.toHost,
                        copy.event);
}

void Executor::run(const Await &await, const Frame &frame) {
  rank.device.await(await.event);
}

void Executor::run(const Fill &fill, const Frame &frame) {
  rank.device.fill(resolve(fill.buffer, frame), fill.bytes, fill.value);
}

void Executor::run(const Call &call, const Frame &frame) {
  Settings callerSettings = settings;
  if (call.microbatch)
    settings[static_cast<size_t>(Setting::Microbatch)] = *call.microbatch;
  if (call.siteBase)
    settings[static_cast<size_t>(Setting::SiteBase)] = *call.siteBase;
  run(rank.program.routines[call.routine],
      {frame.base + call.frameOffset,
       resolve(call.arguments, frame, arguments[call.routine])});
  settings = callerSettings;
}

void Executor::run(const Delivery &delivery, const Frame &frame) {
  (*sink)(delivery,
          static_cast<int>(settings[static_cast<size_t>(Setting::Microbatch)]),
          static_cast<const std::byte *>(resolve(delivery.buffer, frame)));
}

void *Executor::resolve(const Ref &ref, const Frame &frame) const {
  if (ref.base == Ref::Base::Argument)
    return static_cast<std::byte *>(frame.arguments[ref.argument]) + ref.offset;
  return (ref.base == Ref::Base::Frame ? frame.base : hostPool) + ref.offset;
}

std::span<void *const> Executor::resolve(const std::vector<Ref> &refs,
                                         const Frame &frame,
                                         std::vector<void *> &storage) const {
  storage.clear();
  for (const Ref &ref : refs)
    storage.push_back(resolve(ref, frame));
  return storage;
}

std::span<const PeerBuffer>
Executor::resolve(const std::vector<Message> &messages, const Frame &frame,
                  std::vector<PeerBuffer> &storage) const {
  storage.clear();
  for (const Message &message : messages)
    storage.push_back(
        {peerInStage(rank.program.mesh, rank.index, message.stage),
         resolve(message.buffer, frame), message.bytes});
  return storage;
}

} // namespace oslo::runtime
