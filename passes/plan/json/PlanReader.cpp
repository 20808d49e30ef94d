//===- PlanReader.cpp - The choices of a stored plan ----------------------===//

#include "passes/plan/json/PlanJson.h"

#include "passes/plan/json/LayoutEdits.h"
#include "passes/plan/json/ModelRecord.h"
#include "passes/plan/problem/LayoutPins.h"
#include "passes/plan/problem/PolicyFile.h"
#include "passes/plan/search/Candidates.h"
#include "passes/plan/search/Grids.h"
#include "passes/plan/text/JsonReader.h"
#include "passes/plan/text/Refusals.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace oslo;
using llvm::formatv;
namespace json = llvm::json;

template <typename... Values>
static llvm::Error refuse(const char *format, Values &&...values) {
  return llvm::createStringError(
      formatv(format, std::forward<Values>(values)...));
}

/// A layout is a value for each pin, so it is refused where pins would be.
static llvm::Expected<Pins> readLayout(const json::Object *layout) {
  if (!layout)
    return refuse("it has no layout");
  std::string text;
  for (const auto *entry : json::sortedElements(*layout)) {
    const auto &[key, value] = *entry;
    if (key == "note")
      continue;
    std::optional<StringRef> word = value.getAsString();
    text += word ? formatv("{0}={1},", StringRef(key), *word).str()
                 : formatv("{0}={1},", StringRef(key), value).str();
  }
  return parsePins(text);
}

static llvm::Expected<MeshAttr>
makeMesh(const Pins &layout, const Cluster &cluster, ModelOp model) {
  if (!layout.dp || !layout.tp || !layout.pp || !layout.microbatch)
    return refuse("its layout needs dp, tp, pp and microbatch");
  auto [dp, tp, pp, microbatch] =
      std::tuple(*layout.dp, *layout.tp, *layout.pp, *layout.microbatch);
  double tiles = countTiles(layout);
  if (double(dp) * double(tp) * double(pp) * tiles != double(cluster.devices))
    return refuse(
        "dp={0}, tp={1} and pp={2}{3} do not make its cluster's {4} devices",
        dp, tp, pp, tiles > 1 ? ", times cp, d, h and w," : "",
        cluster.devices);
  auto grids = listGrids(layout, cluster.devices);
  if (!grids)
    return grids.takeError();
  if (layout.sp.value_or(false) && tp == 1)
    return refuse("sp=1 splits the sequence among tensor-parallel ranks, but "
                  "it has tp=1; set sp to 0 or raise tp");
  int64_t share = llvm::divideCeilSigned(model.getBatchSize(), dp);
  int64_t least = llvm::divideCeilSigned(share, kMaxMicrobatches);
  if (microbatch < least || microbatch > share)
    return refuse("it has microbatch={0}, wanted {1} to {2} for a batch of {3}",
                  microbatch, least, share, model.getBatchSize());
  return grids->front().getMesh(model, microbatch);
}

static Placement readPlacement(const JsonReader &stored) {
  JsonReader offload = stored["offload"];
  return {.stage = stored["stage"].integer(),
          .remat = stored["remat"].name(symbolizeRemat),
          .price = stored["price"].integer(),
          .swap = stored["swap"].flag(),
          .chunk = stored["chunk"].integer(0),
          .offload =
              offload.exists() ? offload.name(symbolizeOffload) : Offload::None,
          .replay = stored["replay"].flag(false),
          .pieces = stored["pieces"].integer(1),
          .choice = stored["choice"].integer(0)};
}

/// Each with the name of its segment, if it has one.
using StoredPlacements = std::vector<std::pair<std::string, Placement>>;

static llvm::Expected<std::vector<PlacementAttr>>
makePlacements(const StoredPlacements &stored, PipelineShape shape,
               ModelOp model) {
  auto calls = llvm::to_vector(model.getOps<CallOp>());
  if (calls.size() != stored.size())
    return refuse("it places {0} calls, but this model has {1}", stored.size(),
                  calls.size());
  std::vector<PlacementAttr> placements;
  int64_t parts = 0;
  for (auto [call, entry] : llvm::zip_equal(calls, stored)) {
    const auto &[segment, placement] = entry;
    if (!segment.empty() && call.getCallee() != segment)
      return refuse("it places '{0}' where this model has '{1}'", segment,
                    call.getCallee());
    bool isInMesh =
        placement.stage < shape.stages && placement.chunk < shape.chunks;
    int64_t part =
        isInMesh ? shape.getPart(placement.stage, placement.chunk) : 0;
    parts += part == parts;
    if (!isInMesh || part != parts - 1)
      return refuse("placement {0} has stage {1} and chunk {2}, wanted {3} "
                    "stages with {4} chunks each, in the order of schedule={5}",
                    placements.size(), placement.stage, placement.chunk,
                    shape.stages, shape.chunks,
                    stringifySchedule(shape.schedule));
    if (placement.pieces < 1)
      return refuse("placement {0} has 0 pieces, wanted 1 or more",
                    placements.size());
    placements.push_back(PlacementAttr::get(model.getContext(), placement));
  }
  if (parts != shape.getNumParts())
    return refuse("it places calls in {0} chunks over all stages, but has "
                  "pp={1} and chunks={2}",
                  parts, shape.stages, shape.chunks);
  return placements;
}

static llvm::Error checkObject(const Twine &path, const json::Value &value,
                               ArrayRef<StringRef> keys) {
  const json::Object *object = value.getAsObject();
  if (!object)
    return refuse("plan.{0} is {1}, wanted an object", path, value);
  if (llvm::Error error = checkKeys(*object, keys))
    return refuse("plan.{0} has the {1}", path,
                  llvm::toString(std::move(error)));
  return llvm::Error::success();
}

static llvm::Error checkItems(const json::Object &plan, StringRef key,
                              ArrayRef<StringRef> keys) {
  if (const json::Array *list = plan.getArray(key))
    for (auto [index, item] : llvm::enumerate(*list))
      if (llvm::Error error =
              checkObject(key + "[" + Twine(index) + "]", item, keys))
        return error;
  return llvm::Error::success();
}

/// Refuses what would leave an edit without effect. Most fields of the plan
/// itself are not read, so there only near misses of optional ones count.
static llvm::Error checkSpelling(const json::Object &plan) {
  constexpr unsigned kNear = 2;
  for (StringRef known :
       {"ghost_batches", "host_budget_bytes", "policies", "splits"})
    for (const auto *entry : json::sortedElements(plan))
      if (StringRef key = entry->first;
          key != known && key.edit_distance_insensitive(known) <= kNear)
        return refuse("it has the unknown key '{0}'; did you mean '{1}'?", key,
                      known);
  if (const json::Value *policies = plan.get("policies");
      policies && !policies->getAsNull())
    if (llvm::Error error =
            checkObject("policies", *policies, {"keep", "swap", "recompute"}))
      return error;
  if (llvm::Error error =
          checkItems(plan, "splits", {"parameter", "dim", "note"}))
    return error;
  return checkItems(plan, "placements",
                    {"segment", "stage", "chunk", "remat", "price", "choice",
                     "replay", "pieces", "swap", "offload", "note"});
}

llvm::Expected<StoredPlan> oslo::readPlanJson(StringRef text, ModelOp model) {
  llvm::Expected<json::Object> parsed = parsePlanText(text);
  if (!parsed)
    return parsed.takeError();
  json::Value value = std::move(*parsed);
  const json::Object *object = value.getAsObject();
  if (llvm::Error error = checkSameModel(*object, model))
    return error;
  if (llvm::Error error = checkSpelling(*object))
    return error;

  StoredPlan stored;
  Request &request = stored.request;
  Layout &layout = stored.plan.layout;
  std::string problem;
  JsonReader root(value, problem);
  request.budget = std::min(root["budget_bytes"].integer(), kNoLimit);
  if (JsonReader host = root["host_budget_bytes"]; host.exists())
    request.hostBudget = std::min(host.integer(), kNoLimit);
  request.optimizer = root["optimizer"].name(symbolizeOptimizer);
  layout.ghostBatches = root["ghost_batches"].flag(false);
  for (const JsonReader &split : root["splits"].items())
    layout.splits.push_back(ParameterDimAttr::get(
        model.getContext(), split["parameter"].text(), split["dim"].integer()));
  std::string trainer =
      root["trainer"].exists() ? root["trainer"]["name"].text() : "";
  StoredPlacements placements;
  for (const JsonReader &entry : root["placements"].items()) {
    JsonReader segment = entry["segment"];
    placements.emplace_back(segment.exists() ? segment.text() : "",
                            readPlacement(entry));
  }
  if (!problem.empty())
    return llvm::createStringError(problem);

  if (!trainer.empty())
    if (llvm::Error error = parsePins("for=" + trainer).moveInto(request.pins))
      return refuse("plan.trainer.name: {0}", llvm::toString(std::move(error)));
  llvm::Expected<Pins> pins = readLayout(object->getObject("layout"));
  if (!pins)
    return pins.takeError();
  if (!pins->trainer.empty())
    return refuse("its layout has the pin for; name it as trainer.name");
  request.pins.unfusedAttention = pins->unfusedAttention;
  layout.sequenceParallel = pins->sp.value_or(false);
  layout.tensorMode = pins->tpMode.value_or(TensorMode::OneD);
  layout.contextMode = pins->cpMode.value_or(ContextMode::Ring);
  layout.schedule = pins->schedule.value_or(Schedule::OneFOneB);
  layout.chunks =
      getFixedChunks(layout.schedule).value_or(pins->chunks.value_or(1));
  layout.order = pins->order.value_or(AxisOrder());
  layout.zero = pins->zero.value_or(0);

  if (const json::Object *policies = object->getObject("policies"))
    if (llvm::Error error = readPolicies(*policies).moveInto(stored.policies))
      return error;
  if (llvm::Error error =
          readCluster(*object->get("cluster")).moveInto(request.cluster))
    return error;
  if (llvm::Error error =
          makeMesh(*pins, request.cluster, model).moveInto(layout.mesh))
    return error;
  if (llvm::Error error = makePlacements(placements, layout.getShape(), model)
                              .moveInto(stored.plan.placements))
    return refuse("{0}; change the placements to suit, or {1}",
                  llvm::toString(std::move(error)), advisePins(*object));
  if (!trainer.empty()) {
    // An edit of `remat` is for the trainer to place.
    const json::Object *written = object->getObject(kAsWritten);
    json::Value &remat = (*value.getAsObject()->getObject("layout"))["remat"];
    if (written && written->getString("remat") != remat.getAsString())
      request.pins.remat = pins->remat;
    remat = "auto";
  }
  if (llvm::Error error = applyLayoutEdits(*object, *pins, model, stored))
    return error;
  // Last, since a plan for another model is better refused as that.
  if (layout.sequenceParallel && !DimClasses(model).getSequence())
    return refuse(
        "sp=1 needs a sequence, but this model has none; set sp to 0");
  return stored;
}
