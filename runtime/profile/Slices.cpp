//===- Slices.cpp - A measured step, piece by piece -----------------------===//

#include "runtime/profile/Slices.h"

#include "runtime/execute/Executor.h"
#include "runtime/program/Convolution.h"
#include "runtime/program/Names.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace oslo::runtime {
namespace {

using namespace program;

/// As the simulator books it.
Cause causeOf(CollectiveKind kind, AxisSet axes, bool isModel) {
  constexpr AxisSet kTiles = bitOf(Axis::Context) | bitOf(Axis::Depth) |
                             bitOf(Axis::Height) | bitOf(Axis::Width);
  constexpr AxisSet kTensor =
      bitOf(Axis::TensorDepth) | bitOf(Axis::TensorRow) | bitOf(Axis::Tensor);
  constexpr AxisSet kReplicas = bitOf(Axis::Data) | bitOf(Axis::Expert) |
                                kTiles | bitOf(Axis::TensorDepth);
  if (axes & bitOf(Axis::Pipeline))
    return Cause::Pipeline;
  if (!isModel && (axes & kReplicas))
    return Cause::DataParallel;
  if (axes & kTensor)
    return Cause::TensorParallel;
  if (axes & kTiles)
    return Cause::TileParallel;
  return kind == CollectiveKind::AllToAll && axes == bitOf(Axis::Expert)
             ? Cause::ExpertParallel
             : Cause::DataParallel;
}

/// The routine of a task has its work in its name, as in "stage1_forward_2".
std::string_view workOf(std::string_view routine) {
  for (std::string_view work :
       {"forward", "backward", "input_grads", "weight_grads", "count"})
    if (routine.find(work) != std::string_view::npos)
      return work;
  return routine;
}

/// Goes through the instructions as the executor did. Only their ends were
/// marked: work starts when the kernels before it, and its lane, are done.
class Slicer {
public:
  Slicer(const Rank &rank, std::span<const double> marks)
      : rank(rank), program(rank.program), marks(marks),
        started(program.numEvents) {}

  std::vector<Slice> run(int64_t step) {
    slices.push_back({Slice::Step, concat("step ", step)});
    add({Slice::Host, "read the batch", Cause::Data});
    walk(rank.stage().step);
    add({Slice::Host, "fetch the loss", Cause::Data});
    slices.front().end = now();
    return std::move(slices);
  }

private:
  double &now() { return ends[size_t(Lane::Compute)]; }
  /// CPU ranks finish all work where they start it.
  bool overlaps() const { return program.target != Target::Cpu; }

  void place(Slice slice, double end) {
    double &laneEnd = ends[size_t(slice.lane)];
    slice.start = std::max(now(), laneEnd);
    laneEnd = slice.end = std::max(slice.start, end);
    slice.microbatch = microbatch;
    slices.push_back(std::move(slice));
  }
  void add(Slice slice) { place(std::move(slice), marks[++lastMark]); }

  void addKernel(std::string name) {
    add({Slice::Kernel, std::move(name),
         isModel ? Cause::Compute : Cause::Update});
  }

  static Slice waitFor(const Slice &traffic) {
    return {Slice::Wait, "wait: " + traffic.name, traffic.cause};
  }

  void addTraffic(std::string name, Cause cause, uint64_t bytes,
                  std::optional<uint32_t> event) {
    add({.kind = Slice::Traffic,
         .name = std::move(name),
         .cause = cause,
         .lane = lane,
         .bytes = bytes});
    if (event && overlaps())
      started[*event] = slices.size() - 1;
    else
      place(waitFor(slices.back()), slices.back().end);
  }

  void walk(const Routine &routine) {
    for (const Instruction &instruction : routine.body) {
      lane = laneOf(instruction);
      std::visit([&](const auto &op) { visit(op); }, instruction);
    }
  }

  void visit(const Launch &op) {
    addKernel(program.code.kernels[op.kernel].name);
  }
  void visit(const Matmul &op) {
    addKernel((op.groups ? "grouped " : "") + describe(op.shape));
  }
  void visit(const Convolution &op) { addKernel(describe(op.shape)); }
  void visit(const Attention &op) {
    addKernel(op.shape.backward ? "attention backward" : "attention forward");
  }
  void visit(const Delivery &) { addKernel("output"); }
  void visit(const Fill &) { addKernel("fill"); }

  void visit(const Collective &op) {
    const Group &group = program.groups[op.group];
    uint64_t bytes = op.blocks * op.count * byteWidth(op.type);
    if (op.kind == CollectiveKind::AllGather ||
        op.kind == CollectiveKind::ReduceScatter)
      bytes *= groupMembers(program.mesh, group, rank.index).size();
    addTraffic(concat(nameOf(op.kind), ' ', describeAxes(group.axes)),
               causeOf(op.kind, group.axes, isModel), bytes, op.event);
  }

  void visit(const Transfer &op) {
    uint64_t bytes = 0;
    for (const Message &message : op.sends)
      bytes += message.bytes;
    addTraffic("transfer pp", Cause::Pipeline, bytes, op.event);
  }

  void visit(const Copy &op) {
    addTraffic(op.toHost ? "to_host" : "to_device", Cause::Swap, op.bytes,
               op.event);
  }

  void visit(const Await &op) {
    if (overlaps())
      add(waitFor(slices[started[op.event]]));
    else
      ++lastMark;
  }

  void visit(const Call &op) {
    const Routine &routine = program.routines[op.routine];
    bool isTask = op.microbatch && !microbatch, wasModel = isModel;
    if (isTask)
      microbatch = op.microbatch;
    isModel |= op.siteBase.has_value();
    size_t index = slices.size();
    slices.push_back(
        {.kind = isTask ? Slice::Task : Slice::Call,
         .name = isTask ? concat(workOf(routine.name), ' ', *microbatch)
                        : routine.name,
         .start = now(),
         .microbatch = microbatch,
         .routine = routine.name});
    walk(routine);
    slices[index].end = now();
    isModel = wasModel;
    if (isTask)
      microbatch.reset();
  }

  const Rank &rank;
  const Program &program;
  std::span<const double> marks;
  size_t lastMark = 0;
  std::vector<Slice> slices;
  /// By event, the slice of the traffic that has it.
  std::vector<size_t> started;
  std::array<double, kNumLanes> ends{};
  /// Of the instruction at hand.
  Lane lane = Lane::Compute;
  std::optional<int32_t> microbatch;
  bool isModel = false;
};

} // namespace

std::vector<Slice> sliceStep(const Rank &rank, int64_t step,
                             std::span<const double> marks) {
  return Slicer(rank, marks).run(step);
}

} // namespace oslo::runtime
