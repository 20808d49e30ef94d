//===- SmallLayout.cpp - A plan's layout on few ranks ---------------------===//

#include "tools/oslo/rehearse/SmallLayout.h"

#include "passes/pipeline/Table.h"
#include "passes/plan/cluster/Cluster.h"
#include "passes/plan/json/PlanText.h"
#include "passes/plan/problem/Pins.h"
#include "passes/plan/problem/Space.h"

#include <cmath>

using namespace llvm;
using namespace oslo;
using namespace oslo::rehearse;

constexpr int64_t kMostPieces = 4;

static int64_t countPieces(const json::Object &plan) {
  int64_t most = 1;
  for (const json::Value &placement : *plan.getArray("placements"))
    most = std::max(most, *placement.getAsObject()->getInteger("pieces"));
  return most;
}

SmallLayout::SmallLayout(const json::Object &plan)
    : plan(plan), layout(*plan.getObject("layout")),
      plannedBatch(*plan.getObject("model")->getInteger("batch")),
      plannedMicrobatches(*plan.getInteger("microbatches")) {
  for (const SizePin &pin : kSizePins)
    sizes[pin.name] = getPlanned(pin.name);
  sizes["dp"] = std::min(getSize("dp"), 2 * getSize("ep"));
}

int64_t SmallLayout::getPlanned(StringRef key) const {
  return *layout.getInteger(key);
}

int64_t SmallLayout::countRanks() const {
  return getSize("dp") * getSize("tp") * getSize("pp") * getSize("cp") *
         getImageParts();
}

/// Of the grid of tensor-parallel ranks, or their number if they form none.
int64_t SmallLayout::getSide() const {
  if (layout.getString("tp_mode") == "1d")
    return getSize("tp");
  return std::llround(std::sqrt(getSize("tp") / getSize("tp_depth")));
}

int64_t SmallLayout::getHeadParts() const {
  bool tradesForHeads = layout.getString("cp_mode") == "heads";
  return tradesForHeads ? getSize("tp") * getSize("cp") : getSide();
}

int64_t SmallLayout::getSequenceParts() const {
  return getSize("cp") * (getPlanned("sp") ? getSize("tp") : 1);
}

int64_t SmallLayout::getPieces() const {
  return std::min(countPieces(plan), kMostPieces);
}

int64_t SmallLayout::getImageParts() const {
  return getSize("d") * getSize("h") * getSize("w");
}

//===----------------------------------------------------------------------===//
// Fewer ranks
//===----------------------------------------------------------------------===//

bool SmallLayout::narrow(StringRef key) {
  int64_t size = getSize(key);
  int64_t half = size <= 2 ? size : std::max<int64_t>(2, size / 2);
  if (key == "tp" && getSide() != size) {
    sizes["tp_depth"] = std::min<int64_t>(getSize("tp_depth"), 2);
    half = 4 * getSize("tp_depth");
  }
  if (key == "ep")
    sizes["dp"] = getSize("dp") / size * half;
  sizes[key] = half;
  return half < size;
}

void SmallLayout::narrowTo(int64_t ranks) {
  SmallVector<StringRef> keys{"pp", "ep", "cp", "d", "h", "w", "tp"};
  while (countRanks() > ranks && !keys.empty()) {
    auto *widest = std::ranges::max_element(
        keys, {}, [&](StringRef key) { return getSize(key); });
    if (!narrow(*widest))
      keys.erase(widest);
  }
}

/// On fewer stages, neighbouring parts of the pipeline merge.
void SmallLayout::dealPlacements(json::Array &placements) const {
  PipelineShape before{*symbolizeSchedule(*layout.getString("schedule")),
                       getPlanned("pp"), getPlanned("chunks")};
  PipelineShape after = before;
  after.stages = getSize("pp");
  for (json::Value &value : placements) {
    json::Object &placement = *value.getAsObject();
    int64_t part = before.getPart(*placement.getInteger("stage"),
                                  *placement.getInteger("chunk")) *
                   after.stages / before.stages;
    // A segment is named after its largest weight, which may now be another.
    placement.erase("segment");
    placement["pieces"] =
        std::min(*placement.getInteger("pieces"), kMostPieces);
    placement["stage"] = after.getStage(part);
    placement["chunk"] = after.getChunk(part);
  }
}

//===----------------------------------------------------------------------===//
// Fewer samples
//===----------------------------------------------------------------------===//

int64_t SmallLayout::getSmallMicrobatch() const {
  // Statistics across only a few samples would magnify rounding.
  constexpr int64_t kForStatistics = 8;
  bool mayCoupleSamples =
      plannedMicrobatches == 1 || *plan.getBoolean("ghost_batches");
  int64_t parts = getPlanned("sp") ? 1 : getSize("tp") / getSide();
  return shrink(getPlanned("microbatch"), parts,
                mayCoupleSamples ? kForStatistics
                                 : std::max<int64_t>(2, parts * getPieces()));
}

int64_t SmallLayout::getSmallBatch() const {
  // Two rounds reach the steady state of every schedule, and three
  // micro-batches have a first, a last and another.
  int64_t stages = getSize("pp");
  int64_t count =
      std::min(plannedMicrobatches,
               std::max<int64_t>(2 * stages, 3) + plannedMicrobatches % stages);
  int64_t plannedShare = divideCeilSigned(plannedBatch, getPlanned("dp"));
  bool endsShort = plannedShare % getPlanned("microbatch") != 0;
  int64_t share = count * getSmallMicrobatch() - endsShort;
  return share * getSize("dp") - (plannedBatch % getPlanned("dp") != 0);
}

Expected<json::Object> SmallLayout::makePlan(int64_t batch) const {
  Expected<Cluster> cluster =
      parseCluster("local:" + std::to_string(countRanks()));
  if (!cluster)
    return cluster.takeError();
  json::Object small = plan;
  for (StringRef key : {"model", "source"})
    small.erase(key);
  small.erase(kAsWritten);
  small["cluster"] = *cluster;
  small["budget_bytes"] = small["host_budget_bytes"] = kNoLimit;
  json::Object &smallLayout = *small.getObject("layout");
  // Another trainer's `remat` sums up the layers alone.
  if (small.erase("trainer"))
    smallLayout["remat"] = "auto";
  for (const SizePin &pin : kSizePins)
    smallLayout[pin.name] = getSize(pin.name);
  int64_t microbatch = batch == getSmallBatch() ? getSmallMicrobatch()
                                                : getPlanned("microbatch");
  smallLayout["microbatch"] = plannedMicrobatches == 1
                                  ? divideCeilSigned(batch, getSize("dp"))
                                  : microbatch;
  dealPlacements(*small.getArray("placements"));
  return small;
}

std::vector<Change> rehearse::compareLayouts(const json::Object &plan,
                                             const json::Object &small) {
  std::vector<Change> changes;
  auto compare = [&](StringRef place, StringRef key) {
    auto get = [&](const json::Object &root) {
      return *(place.empty() ? &root : root.getObject(place))->getInteger(key);
    };
    if (get(plan) != get(small))
      changes.push_back({key.str(), get(plan), get(small)});
  };
  for (const SizePin &pin : kSizePins)
    compare("layout", pin.name);
  compare("model", "batch");
  compare("layout", "microbatch");
  compare("", "microbatches");
  if (countPieces(plan) != countPieces(small))
    changes.push_back({"pieces", countPieces(plan), countPieces(small)});
  return changes;
}
