//===- LiveTensors.cpp - What a stage holds at its peak -------------------===//

#include "passes/plan/simulate/LiveTensors.h"

#include "passes/memory/TensorLabel.h"

using namespace mlir;
using namespace oslo;

namespace {
/// The label and the size of each tensor in a buffer, by its offset.
using LabelledParts = std::map<int64_t, std::pair<StringAttr, int64_t>>;

class PeakLister {
public:
  PeakLister(exec::StageOp stage, Occupancy &occupancy);

  std::vector<LiveTensors> run();

private:
  void findParts(Value buffer, int64_t offset, LabelledParts &parts);
  std::string describe(exec::AllocOp alloc, size_t depth) const;
  bool isVacant(Value buffer, int64_t offset) const;
  void add(Contents contents, StringRef name, Type type, int64_t bytes);
  void add(exec::AllocOp alloc, size_t depth);

  Occupancy &occupancy;
  const Occupancy::Body &stage;
  /// The persistent buffers that the trainer knows as a part of its state.
  DenseMap<Value, StringRef> roles;
  llvm::MapVector<std::tuple<Contents, StringAttr, Type>, LiveTensors> groups;
};
} // namespace

PeakLister::PeakLister(exec::StageOp stage, Occupancy &occupancy)
    : occupancy(occupancy), stage(occupancy.getBody(*stage.getBody())) {
  for (auto parameter : stage.getOps<exec::ParameterOp>()) {
    auto name = [&](Value buffer, StringRef role) {
      roles.try_emplace(exec::getOrigin(buffer).root, role);
    };
    name(parameter.getCompute(), parameter.getRole() == ParameterRole::Trained
                                     ? "weights"
                                     : "frozen weights and buffers");
    name(parameter.getMaster(), "master weights");
    if (stage.getParentOp().getOptimizer().ema && !parameter.getState().empty())
      name(parameter.getState().back(), "averaged weights");
    for (Value moment : parameter.getState())
      name(moment, "moments");
  }
}

/// Follows `buffer` to the routines of segments, whose arguments have labels.
/// Not all that read a tensor know its name.
void PeakLister::findParts(Value buffer, int64_t offset, LabelledParts &parts) {
  if (StringAttr label = getTensorLabel(buffer.getLoc())) {
    auto &part = parts[offset];
    if (!part.first || (part.first.empty() && !label.empty()))
      part = {label, exec::getBufferBytes(buffer)};
    return;
  }
  for (OpOperand &use : buffer.getUses()) {
    if (auto view = dyn_cast<exec::ViewOp>(use.getOwner()))
      findParts(view, offset + int64_t(view.getOffset()), parts);
    if (auto call = dyn_cast<exec::CallOp>(use.getOwner()))
      findParts(occupancy.getCallee(call).getBody()->getArgument(
                    use.getOperandNumber()),
                offset, parts);
  }
}

/// What stands for a name. `depth` is 0 in a stage, and 1 in its tasks.
std::string PeakLister::describe(exec::AllocOp alloc, size_t depth) const {
  if (StringRef role = roles.lookup(alloc); !role.empty())
    return role.str();
  StringRef purpose = alloc.getPurpose().value_or("");
  switch (getContents(alloc)) {
  case Contents::Parameters:
    return depth ? "weights for a call" : "gathered weights";
  case Contents::Gradients:
    return depth ? "gradients of a call" : "summed gradients";
  case Contents::Optimizer:
    return "state from the host";
  case Contents::Activations:
    return purpose == "edge"    ? "between stages"
           : purpose == "stash" ? "kept for the backward pass"
                                : purpose.str();
  default:
    if (depth == 0)
      return purpose.str();
    if (depth == 1)
      return "between calls";
    return ("inside " + alloc->getParentOfType<exec::RoutineOp>().getSymName())
        .str();
  }
}

bool PeakLister::isVacant(Value buffer, int64_t offset) const {
  const Occupancy::Step &task = stage.steps[stage.peakStep];
  if (!llvm::is_contained(task.op->getOperands(), buffer))
    return false;
  return llvm::any_of(occupancy.getTenancies(stage, stage.peakStep),
                      [&](const Occupancy::Tenancy &part) {
                        return task.op->getOperand(part.operand) == buffer &&
                               offset >= part.offset &&
                               offset < part.offset + part.bytes &&
                               part.isVacant(task.callee->peakStep);
                      });
}

void PeakLister::add(Contents contents, StringRef name, Type type,
                     int64_t bytes) {
  auto key = StringAttr::get(stage.block->getParentOp()->getContext(), name);
  LiveTensors &group = groups[{contents, key, type}];
  group = {name.str(), contents, cast_if_present<ShapedType>(type),
           group.count + 1, group.bytes + bytes};
}

void PeakLister::add(exec::AllocOp alloc, size_t depth) {
  Contents contents = getContents(alloc);
  std::string place = describe(alloc, depth);
  LabelledParts parts;
  if (!alloc.getPersistent() && contents >= Contents::Activations)
    findParts(alloc, 0, parts);
  if (parts.empty())
    return add(contents, place, {}, exec::getBufferBytes(alloc));
  int64_t end = 0;
  for (const auto &[offset, part] : parts) {
    auto [label, bytes] = part;
    if (offset < end)
      continue;
    end = offset + bytes;
    if (isVacant(alloc, offset))
      add(Contents::Vacant, "room for activations", {}, bytes);
    else
      add(contents, label.empty() ? StringRef(place) : label.getValue(),
          label.getType(), bytes);
  }
}

std::vector<LiveTensors> PeakLister::run() {
  for (auto alloc : stage.block->getOps<exec::AllocOp>())
    if (alloc.getPersistent() && !exec::isOnHost(alloc))
      add(alloc, /*depth=*/0);
  size_t depth = 0;
  for (const Occupancy::Body *body = &stage; body && !body->steps.empty();
       body = body->steps[body->peakStep].callee, ++depth) {
    auto step = int64_t(body->peakStep) + 1;
    for (const auto &[op, range] : body->ranges)
      if (auto alloc = dyn_cast<exec::AllocOp>(op);
          alloc && range.first <= step && step <= range.last)
        add(alloc, depth);
  }
  std::vector<LiveTensors> tensors(groups.values().begin(),
                                   groups.values().end());
  std::erase_if(tensors, [](const LiveTensors &some) { return !some.bytes; });
  std::ranges::stable_sort(tensors, std::greater(), &LiveTensors::bytes);
  return tensors;
}

std::vector<LiveTensors> oslo::listPeakTensors(exec::StageOp stage,
                                               Occupancy &occupancy) {
  return PeakLister(stage, occupancy).run();
}
