//===- Trainer.cpp - What another trainer can run -------------------------===//

#include "passes/plan/problem/Trainer.h"

using namespace mlir;
using namespace oslo;

//===----------------------------------------------------------------------===//
// Layers
//===----------------------------------------------------------------------===//

Span Trainer::getLayersIn(Span span) const {
  auto countBefore = [&](size_t call) -> size_t {
    return std::ranges::lower_bound(layers, call, {}, &Span::begin) -
           layers.begin();
  };
  return {countBefore(span.begin), countBefore(span.end)};
}

int64_t Trainer::countMostLayers(const Cuts &cuts) const {
  size_t most = 0;
  for (int64_t part = 0; part + 1 < std::ssize(cuts); ++part) {
    Span inside = getLayersIn(getSpan(cuts, part));
    most = std::max(most, inside.end - inside.begin);
  }
  return int64_t(most);
}

std::optional<Span> Trainer::findLayer(size_t call) const {
  size_t begun = getLayersIn({0, call + 1}).end;
  if (begun > 0 && layers[begun - 1].contains(call))
    return layers[begun - 1];
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Placements
//===----------------------------------------------------------------------===//

SmallVector<Recomputation> Trainer::listRecomputations(const Pins &pins,
                                                       int64_t most) const {
  // Fused attention never keeps its inside.
  bool canSelect = pins.unfusedAttention.value_or(false);
  if (pins.remat)
    return {{pins.remat == Remat::Full ? most : 0,
             pins.remat == Remat::Selective && canSelect}};
  SmallVector<Recomputation> list{{}};
  if (canSelect)
    list.push_back({.isSelective = true});
  for (int64_t count = 1; count <= most; ++count)
    if (countsLayers || count == most)
      list.push_back({count});
  return list;
}

Placement Trainer::place(const Layout &layout, size_t call, size_t begin,
                         Recomputation recomputation, Offload offload) const {
  Placement placement{.offload = offload};
  std::optional<Span> layer = findLayer(call);
  if (!layer) {
    placement.pieces = call + 1 == calls ? lossPieces : 1;
    return placement;
  }
  Span before = getLayersIn({std::min(begin, layer->begin), layer->begin});
  if (int64_t(before.end - before.begin) < recomputation.layers) {
    placement.replay = call + 1 < layer->end;
    placement.remat = placement.replay ? Remat::None : Remat::Full;
    return placement;
  }
  placement.remat = recomputation.isSelective ? Remat::Selective : Remat::None;
  placement.price =
      regathers && layout.sequenceParallel ? kAboveAnyLinkCost : 0;
  return placement;
}

std::vector<Placement> Trainer::place(const Layout &layout, const Cuts &cuts,
                                      Recomputation recomputation,
                                      Offload offload) const {
  PipelineShape shape = layout.getShape();
  std::vector<Placement> placements(calls);
  for (int64_t stage = 0; stage < shape.stages; ++stage) {
    for (auto [chunk, span] : llvm::enumerate(getChunks(shape, cuts, stage))) {
      for (size_t call = span.begin; call < span.end; ++call) {
        placements[call] =
            place(layout, call, span.begin, recomputation, offload);
        placements[call].stage = stage;
        placements[call].chunk = int64_t(chunk);
      }
    }
  }
  return placements;
}

std::optional<Recomputation>
Trainer::findRecomputation(const Plan &plan) const {
  Cuts cuts = findCuts(plan.layout.getShape(), plan.placements);
  auto isSame = [](const Placement &wanted, PlacementAttr found) {
    return PlacementAttr::get(found.getContext(), wanted) == found;
  };
  Pins pins;
  pins.unfusedAttention = hasUnfusedAttention;
  for (Recomputation tried : listRecomputations(pins, countMostLayers(cuts)))
    if (llvm::equal(place(plan.layout, cuts, tried,
                          plan.placements.front().getOffload()),
                    plan.placements, isSame))
      return tried;
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Checks
//===----------------------------------------------------------------------===//

llvm::Error Trainer::refuse(const Twine &why) const {
  return llvm::createStringError("as Oslo plans for it, " + title + " " + why);
}

llvm::Error Trainer::check(const Request &request) const {
  const Pins &pins = request.pins;
  const Cluster &cluster = request.cluster;
  if (cluster.target != Target::Cuda)
    return refuse("runs on GPUs, but the cluster has CPU ranks; give one such "
                  "as --cluster h100:8");
  if (cluster.devices > cluster.devicesPerNode &&
      cluster.devices % cluster.devicesPerNode != 0)
    return refuse("starts as many ranks on each node, but " +
                  Twine(cluster.devices) + " devices do not fill nodes of " +
                  Twine(cluster.devicesPerNode) + "; change --cluster");
  if (request.optimizer != Optimizer{OptimizerKind::AdamW})
    return refuse("is planned for plain AdamW only; drop --optimizer");
  if (pins.swap.value_or(false))
    return refuse("keeps activations on the device; drop the pin on swap");
  if (!llvm::is_contained(offloads, pins.offload.value_or(Offload::None)))
    return refuse("keeps all state on the device; drop the pin on swap, or "
                  "use --for deepspeed");
  if (pins.unfusedAttention.value_or(false) && !hasUnfusedAttention)
    return refuse("has fused attention alone; drop attention=unfused");
  if (pins.remat == Remat::Full && layers.empty())
    return refuse("recomputes whole layers, but this model has none that it "
                  "can be told of; drop remat=full");
  return llvm::Error::success();
}

llvm::Error Trainer::check(const Problem &problem, const Plan &plan) const {
  Request request = problem.request;
  request.pins.offload = plan.placements.front().getOffload();
  if (llvm::Error error = check(request))
    return error;
  for (const Rule &rule : llvm::concat<const Rule>(axisRules, stepRules))
    if (!rule.allows(request.pins, plan.layout))
      return refuse(rule.why);
  if (plan.layout.mesh.getTp() > 1 && plan.layout.splits != splits)
    return refuse("splits heads, the MLP's width and the vocabulary, but the "
                  "plan has other splits");
  if (!std::ranges::includes(problem.cutPlaces,
                             findCuts(plan.layout.getShape(), plan.placements)))
    return refuse("cuts stages between layers, but the plan cuts inside one");
  if (!findRecomputation(plan))
    return refuse("has one setting for what all layers recompute and swap, but "
                  "the plan's "
                  "placements choose otherwise");
  return llvm::Error::success();
}
