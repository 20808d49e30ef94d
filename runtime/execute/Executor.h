//===- Executor.h - Runs a stage's programs ---------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_EXECUTE_EXECUTOR_H
#define OSLO_RUNTIME_EXECUTE_EXECUTOR_H

#include "runtime/execute/Rank.h"

#include <functional>

namespace oslo::runtime {

Lane laneOf(const program::Instruction &instruction);

/// Turns instructions into calls on a rank's device and communicator.
class Executor {
public:
  /// Gets a part of an output, on the device, when the work that writes it is
  /// queued. Work that is queued after it returns may overwrite the data.
  using OutputSink = std::function<void(const program::Delivery &,
                                        int microbatch, const std::byte *data)>;

  explicit Executor(const Rank &rank);

  /// Queues one step, and allocates nothing. The rank's coordinates in
  /// `stepSettings` are filled in here. With `withMarks`, which may allocate,
  /// the device marks the end of each instruction but a call, on its lane.
  void runStep(const program::Settings &stepSettings, bool withMarks = false);
  /// Likewise for the forward-only programs, on the inputs in their own slots.
  void evaluate(const program::Settings &batchSettings);
  void predict(const program::Settings &batchSettings,
               const OutputSink &outputSink);
  /// Queues one instruction of the step.
  void runAlone(const program::Instruction &instruction);

private:
  struct Frame {
    std::byte *base;
    std::span<void *const> arguments;
  };

  void start(const program::Routine &entry, const program::Settings &given,
             bool withMarks);
  void run(const program::Routine &routine, const Frame &frame);
  void run(const program::Launch &launch, const Frame &frame);
  void run(const program::Matmul &matmul, const Frame &frame);
  void run(const program::Convolution &convolution, const Frame &frame);
  void run(const program::Attention &attention, const Frame &frame);
  void run(const program::Collective &collective, const Frame &frame);
  void run(const program::Transfer &transfer, const Frame &frame);
  void run(const program::Copy &copy, const Frame &frame);
  void run(const program::Await &await, const Frame &frame);
  void run(const program::Fill &fill, const Frame &frame);
  void run(const program::Call &call, const Frame &frame);
  void run(const program::Delivery &delivery, const Frame &frame);

  void *resolve(const program::Ref &ref, const Frame &frame) const;
  std::span<void *const> resolve(const std::vector<program::Ref> &refs,
                                 const Frame &frame,
                                 std::vector<void *> &storage) const;
  std::span<const PeerBuffer>
  resolve(const std::vector<program::Message> &messages, const Frame &frame,
          std::vector<PeerBuffer> &storage) const;

  Rank rank;
  std::byte *hostPool;
  program::Settings settings{};
  bool isMarking = false;
  const OutputSink *sink = nullptr;
  std::vector<void *> buffers;
  std::vector<PeerBuffer> sends, receives;
  std::vector<int32_t> sentMarks, receivedMarks;
  /// By routine; none is running twice at once.
  std::vector<std::vector<void *>> arguments;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_EXECUTE_EXECUTOR_H
