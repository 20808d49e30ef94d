//===- MemoryWriter.cpp - What a plan holds, and when, as JSON ------------===//

#include "passes/plan/json/MemoryWriter.h"

#include "passes/plan/simulate/LiveTensors.h"
#include "passes/plan/simulate/MemoryCurve.h"
#include "passes/schedule/CallRole.h"

#include "mlir/Support/DebugStringHelper.h"

#include <cmath>

using namespace mlir;
using namespace oslo;
using llvm::json::Array;
using llvm::json::Object;

static Array describeLiveTensors(ArrayRef<LiveTensors> all, size_t most) {
  Array list;
  for (const auto &[name, contents, type, count, bytes] :
       all.take_front(most)) {
    Object json{
        {"name", llvm::json::isUTF8(name) ? name : llvm::json::fixUTF8(name)},
        {"kind", kContentsKeys[size_t(contents)]},
        {"count", count},
        {"bytes", bytes}};
    if (type) {
      json["shape"] = Array(type.getShape());
      json["type"] = debugString(type.getElementType());
    }
    list.push_back(std::move(json));
  }
  return list;
}

Array oslo::describePeakTensors(const Candidate &winner) {
  constexpr size_t kShown = 16;
  auto stages = winner.compiled.getProgram().getOps<exec::StageOp>();
  Occupancy occupancy;
  return describeLiveTensors(
      listPeakTensors(
          *std::next(stages.begin(), std::ptrdiff_t(winner.getFullestStage())),
          occupancy),
      kShown);
}

/// The task, the model's call and the routine that run at the peak of `stage`.
static Object describeRunning(const Occupancy::Body &stage) {
  Object json;
  for (const Occupancy::Body *body = &stage; body && !body->steps.empty();
       body = body->steps[body->peakStep].callee) {
    Operation *op = body->steps[body->peakStep].op;
    auto call = dyn_cast<exec::CallOp>(op);
    if (!call)
      break;
    json["routine"] = llvm::json::fixUTF8(call.getCallee());
    if (std::optional<uint64_t> microbatch = call.getMicrobatch())
      json["microbatch"] = *microbatch;
    if (std::optional<CallRole> role = CallRole::readFrom(op)) {
      if (body == &stage)
        json["work"] = role->work;
      else
        json["call"] = role->index;
    }
  }
  return json;
}

/// One number stands for a list of equal ones.
static llvm::json::Value
describeSeries(ArrayRef<MemorySample> samples,
               function_ref<int64_t(const LiveBytes &)> get) {
  SmallVector<int64_t> series = llvm::map_to_vector(
      samples, [&](const MemorySample &sample) { return get(sample.live); });
  if (llvm::all_equal(series))
    return series.front();
  return Array(series);
}

static Object describeBytes(const MemoryCurve &curve,
                            const StageMemory &memory) {
  Object bytes;
  for (auto [kind, key] : llvm::enumerate(kContentsKeys))
    bytes[key] = describeSeries(curve.samples, [&](const LiveBytes &live) {
      return live.device[kind];
    });
  int64_t reserve = memory.reserve.getBytes();
  bytes["reserve"] = reserve;
  bytes["gaps"] = memory.getPeak() - reserve -
                  curve.samples[curve.peakSample].live.getTotal();
  int64_t hostGaps = memory.host;
  for (const MemorySample &sample : curve.samples)
    hostGaps = std::min(hostGaps, memory.host - sample.live.host);
  bytes["host"] = describeSeries(curve.samples, [&](const LiveBytes &live) {
    return live.host + hostGaps;
  });
  return bytes;
}

Object oslo::describeMemory(const Problem &problem, const Candidate &winner,
                            const Simulation &played) {
  // These keep it under 700 kB, and a few stages as fine as a wide screen.
  constexpr size_t kSamplesInAll = 9600, kMostSamples = 1200;
  constexpr size_t kTensorsInAll = 1600, kMostTensors = 40;
  size_t count = winner.memory.size();
  double resolution =
      played.seconds /
      double(std::clamp<size_t>(kSamplesInAll / count, 1, kMostSamples));
  size_t shown = std::clamp<size_t>(kTensorsInAll / count, 1, kMostTensors);
  double perSecond = std::pow(10, 5 - std::floor(std::log10(played.seconds)));
  auto shorten = [&](double seconds) {
    return std::floor(seconds * perSecond) / perSecond;
  };

  exec::ProgramOp program = winner.compiled.getProgram();
  Occupancy occupancy;
  std::vector<MemoryCurve> curves =
      traceMemory(program, played, KernelTimes(problem), occupancy, resolution);
  Array stages;
  for (auto [op, curve, memory] :
       llvm::zip(program.getOps<exec::StageOp>(), curves, winner.memory)) {
    Array seconds;
    for (const MemorySample &sample : curve.samples)
      seconds.push_back(shorten(sample.seconds));
    std::vector<LiveTensors> tensors = listPeakTensors(op, occupancy);
    int64_t rest = curve.samples[curve.peakSample].live.getTotal();
    for (const LiveTensors &some : ArrayRef(tensors).take_front(shown))
      rest -= some.bytes;

    Object peak = describeRunning(occupancy.getBody(*op.getBody()));
    peak["seconds"] = shorten(curve.peakSeconds);
    peak["sample"] = curve.peakSample;
    peak["tensors"] = describeLiveTensors(tensors, shown);
    peak["other_bytes"] = rest;
    stages.push_back(Object{{"seconds", std::move(seconds)},
                            {"bytes", describeBytes(curve, memory)},
                            {"peak", std::move(peak)}});
  }
  return Object{{"resolution_seconds", resolution},
                {"stages", std::move(stages)}};
}
