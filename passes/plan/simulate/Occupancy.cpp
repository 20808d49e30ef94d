//===- Occupancy.cpp - What is live at each op of a program ---------------===//

#include "passes/plan/simulate/Occupancy.h"

#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace oslo;

Contents oslo::getContents(exec::AllocOp alloc) {
  return llvm::StringSwitch<Contents>(alloc.getPurpose().value_or(""))
      .Case("parameters", Contents::Parameters)
      .Case("gradients", Contents::Gradients)
      .Case("optimizer", Contents::Optimizer)
      .Cases({"stash", "edge", "inputs"}, Contents::Activations)
      .Default(Contents::Working);
}

LiveBytes &LiveBytes::operator+=(const LiveBytes &other) {
  for (auto [own, more] : llvm::zip_equal(device, other.device))
    own += more;
  host += other.host;
  return *this;
}

exec::RoutineOp Occupancy::getCallee(exec::CallOp call) {
  return symbols.lookupNearestSymbolFrom<exec::RoutineOp>(call,
                                                          call.getCalleeAttr());
}

/// By how much what is live changes before each of `steps`.
static std::vector<LiveBytes> findChanges(const Occupancy::Body &body,
                                          const LiveRanges &onHost) {
  std::vector<LiveBytes> changes(body.steps.size() + 1);
  auto add = [&](exec::AllocOp alloc, size_t step, int64_t bytes) {
    LiveBytes &change = changes[step];
    (exec::isOnHost(alloc) ? change.host : change[getContents(alloc)]) += bytes;
  };
  for (auto alloc : body.block->getOps<exec::AllocOp>())
    if (alloc.getPersistent())
      add(alloc, 0, exec::alignBytes(exec::getBufferBytes(alloc)));
  for (const LiveRanges *ranges : {&body.ranges, &onHost}) {
    for (const auto &[op, range] : *ranges) {
      if (auto alloc = dyn_cast<exec::AllocOp>(op)) {
        add(alloc, range.first - 1, range.bytes);
        add(alloc, range.last, -range.bytes);
      }
    }
  }
  return changes;
}

const Occupancy::Body &Occupancy::getBody(Block &block) {
  Body &body = bodies[&block];
  if (std::exchange(body.block, &block))
    return body;
  body.ranges = findLiveRanges(block, /*host=*/false, symbols);
  for (Operation &op : block) {
    if (isa<exec::AllocOp, exec::ViewOp>(op))
      continue;
    auto call = dyn_cast<exec::CallOp>(op);
    body.steps.push_back(
        {&op, {}, call ? &getBody(*getCallee(call).getBody()) : nullptr});
  }

  std::vector<LiveBytes> changes =
      findChanges(body, isa<exec::StageOp>(block.getParentOp())
                            ? findLiveRanges(block, /*host=*/true, symbols)
                            : LiveRanges());
  LiveBytes live;
  for (auto [index, step] : llvm::enumerate(body.steps)) {
    LiveBytes most = step.live = live += changes[index];
    if (step.callee)
      most += step.callee->peak;
    if (most.getTotal() > body.peak.getTotal()) {
      body.peak = most;
      body.peakStep = index;
    }
  }
  return body;
}

/// The parts of its arguments that `task` uses, apart and in order.
static std::vector<Occupancy::Tenancy>
findUsedParts(const Occupancy::Body &task) {
  std::vector<Occupancy::Tenancy> uses, parts;
  for (auto [index, step] : llvm::enumerate(task.steps)) {
    for (Value buffer : step.op->getOperands()) {
      auto [root, offset] = exec::getOrigin(buffer);
      if (auto argument = dyn_cast<BlockArgument>(root))
        uses.push_back({argument.getArgNumber(), offset,
                        exec::getBufferBytes(buffer), index, index});
    }
  }
  std::ranges::sort(uses, {}, [](const Occupancy::Tenancy &use) {
    return std::pair(use.operand, use.offset);
  });
  for (const Occupancy::Tenancy &use : uses) {
    if (parts.empty() || parts.back().operand != use.operand ||
        parts.back().offset + parts.back().bytes <= use.offset)
      parts.push_back(use);
    Occupancy::Tenancy &part = parts.back();
    part.bytes = std::max(part.bytes, use.offset + use.bytes - part.offset);
    part.first = std::min(part.first, use.first);
    part.last = std::max(part.last, use.last);
  }
  return parts;
}

ArrayRef<Occupancy::Tenancy> Occupancy::getTenancies(const Body &stage,
                                                     size_t step) {
  const auto &[op, live, task] = stage.steps[step];
  if (!task)
    return {};
  std::vector<bool> ends;
  for (Value buffer : op->getOperands()) {
    auto alloc = buffer.getDefiningOp<exec::AllocOp>();
    LiveBlock range = alloc && alloc.getPurpose() == "stash"
                          ? stage.ranges.lookup(alloc)
                          : LiveBlock();
    ends.push_back(range.first == int64_t(step) + 1);
    ends.push_back(range.last == int64_t(step) + 1);
  }
  auto [entry, isNew] = tenancies.try_emplace({task, ends});
  if (!isNew)
    return entry->second;
  for (Tenancy part : findUsedParts(*task)) {
    bool isFirst = ends[2 * size_t(part.operand)];
    bool isLast = ends[2 * size_t(part.operand) + 1];
    if (!isFirst)
      part.first = 0;
    if (!isLast)
      part.last = task->steps.size();
    if (isFirst || isLast)
      entry->second.push_back(part);
  }
  return entry->second;
}
