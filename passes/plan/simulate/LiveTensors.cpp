//===- LiveTensors.cpp - What a stage holds at its peak -------------------===//

#include "passes/plan/simulate/LiveTensors.h"

#include "passes/memory/Allocate.h"

#include <map>

using namespace mlir;
using namespace oslo;

static exec::RoutineOp getCallee(exec::CallOp call,
                                 SymbolTableCollection &symbols) {
  return symbols.lookupNearestSymbolFrom<exec::RoutineOp>(call,
                                                          call.getCalleeAttr());
}

/// Adds the buffers that are live when `body` is fullest, and so on in the
/// routine that runs then.
static void collectLive(Block &body, SymbolTableCollection &symbols,
                        SmallVectorImpl<exec::AllocOp> &live) {
  for (exec::AllocOp alloc : body.getOps<exec::AllocOp>())
    if (alloc.getPersistent() && !exec::isOnHost(alloc))
      live.push_back(alloc);
  LiveRanges ranges = findLiveRanges(body, /*host=*/false, symbols);
  int64_t step = findLivePeak(llvm::to_vector(ranges.values())).step;
  for (const auto &[op, block] : ranges) {
    if (step < block.first || step > block.last)
      continue;
    if (auto call = dyn_cast<exec::CallOp>(op))
      collectLive(*getCallee(call, symbols).getBody(), symbols, live);
    else
      live.push_back(cast<exec::AllocOp>(op));
  }
}

/// By their offsets in a buffer.
using NamedParts = std::map<int64_t, std::pair<StringRef, int64_t>>;

/// Follows `buffer` to the routines of segments, where the location of an
/// argument has the name of the activation that it holds.
static void findNamedParts(Value buffer, int64_t offset,
                           SymbolTableCollection &symbols, NamedParts &parts) {
  if (auto named = dyn_cast<FusedLocWith<StringAttr>>(buffer.getLoc());
      named && isa<BlockArgument>(buffer)) {
    parts.try_emplace(offset, named.getMetadata(),
                      exec::getBufferBytes(buffer));
    return;
  }
  for (OpOperand &use : buffer.getUses()) {
    if (auto view = dyn_cast<exec::ViewOp>(use.getOwner()))
      findNamedParts(view, offset + view.getOffset(), symbols, parts);
    if (auto call = dyn_cast<exec::CallOp>(use.getOwner()))
      findNamedParts(getCallee(call, symbols)
                         .getBody()
                         ->getArgument(use.getOperandNumber()),
                     offset, symbols, parts);
  }
}

static std::vector<LiveTensors> describe(ArrayRef<exec::AllocOp> allocs,
                                         SymbolTableCollection &symbols) {
  std::map<std::pair<StringRef, std::string>, LiveTensors> groups;
  auto add = [&](StringRef kind, const std::string &name, int64_t bytes) {
    LiveTensors &group =
        groups.try_emplace({kind, name}, LiveTensors{name, kind}).first->second;
    ++group.count;
    group.bytes += bytes;
  };
  static constexpr std::array<StringRef, 3> kState{"parameters", "gradients",
                                                   "optimizer"};
  for (exec::AllocOp alloc : allocs) {
    StringRef purpose = alloc.getPurpose().value_or("");
    auto routine = alloc->getParentOfType<exec::RoutineOp>();
    int64_t bytes = exec::getBufferBytes(alloc);
    if (const auto *kind = llvm::find(kState, purpose); kind != kState.end()) {
      add(*kind, routine ? "copies for a call" : "held for the step", bytes);
      continue;
    }
    NamedParts parts;
    if (!alloc.getPersistent())
      findNamedParts(alloc, 0, symbols, parts);
    for (auto [name, size] : llvm::make_second_range(parts)) {
      add("activations", name.str(), size);
      bytes -= exec::alignBytes(size);
    }
    if (bytes > 0)
      add("activations",
          routine && purpose.empty() ? ("inside " + routine.getSymName()).str()
                                     : purpose.str(),
          bytes);
  }
  auto values = llvm::make_second_range(groups);
  std::vector<LiveTensors> tensors(values.begin(), values.end());
  std::ranges::stable_sort(tensors, std::greater(), &LiveTensors::bytes);
  return tensors;
}

std::vector<LiveTensors> oslo::listPeakTensors(exec::StageOp stage,
                                               SymbolTableCollection &symbols) {
  SmallVector<exec::AllocOp> live;
  collectLive(*stage.getBody(), symbols, live);
  return describe(live, symbols);
}
