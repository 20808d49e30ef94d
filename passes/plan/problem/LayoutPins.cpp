//===- LayoutPins.cpp - A plan's layout as pins ---------------------------===//

#include "passes/plan/problem/LayoutPins.h"

#include "passes/plan/problem/Plan.h"
#include "runtime/support/Shell.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace oslo;

json::Object oslo::recordLayout(const Layout &layout) {
  MeshAttr mesh = layout.mesh;
  json::Object json{{"dp", mesh.getSize(kDataAxes)},
                    {"tp", mesh.getSize(kTensorAxes)},
                    {"pp", mesh.getPp()},
                    {"sp", int(layout.sequenceParallel)},
                    {"microbatch", mesh.getMicrobatch()},
                    {"schedule", stringifySchedule(layout.schedule)},
                    {"zero", layout.zero},
                    {"chunks", layout.chunks},
                    {"tp_mode", stringifyTensorMode(layout.tensorMode)},
                    {"order", layout.order.spell(mesh)},
                    {"tp_depth", mesh.getTd()},
                    {"cp_mode", stringifyContextMode(layout.contextMode)}};
  for (Axis axis : listAxes(axisBit(Axis::Expert) | kTileAxes))
    json[stringifyAxis(axis)] = mesh.getSize(axis);
  return json;
}

namespace {
/// Reads a layout that may have been edited into anything.
class PinSpeller {
public:
  explicit PinSpeller(const json::Object &layout) : layout(layout) {}

  /// Whether the pin has a value, and another than `off`.
  bool has(StringRef key, StringRef off = "1") const {
    return !is_contained<std::string>({"", off.str()}, getValue(key));
  }
  void add(StringRef key, StringRef off = "") {
    if (has(key, off))
      pins.push_back(key.str() + "=" + getValue(key));
  }
  void addMesh() {
    for (StringRef key : {"dp", "ep", "tp", "cp", "d", "h", "w", "pp"})
      add(key, "1");
    add("tp_mode", "1d");
    add("tp_depth", "1");
  }
  std::string getPins() const { return join(pins, ","); }

private:
  std::string getValue(StringRef key) const {
    const json::Value *value = layout.get(key);
    return value ? StringRef(formatv("{0}", *value).str()).trim('"').str() : "";
  }

  const json::Object &layout;
  SmallVector<std::string> pins;
};
} // namespace

std::string oslo::spellMeshPins(const json::Object &layout) {
  PinSpeller speller(layout);
  speller.addMesh();
  return speller.getPins();
}

/// Within one node, the search tries only the usual order.
static bool needsOrder(const json::Object &layout, const json::Object &plan) {
  auto axes =
      to_vector(map_range(split(layout.getString("order").value_or(""), '/'),
                          [](StringRef name) { return symbolizeAxis(name); }));
  const json::Object *cluster = plan.getObject("cluster");
  bool isOneNode = cluster && cluster->getInteger("devices") <=
                                  cluster->getInteger("devices_per_node");
  auto isMoved = [](std::optional<Axis> axis) {
    return axis && !(axisBit(*axis) & kTensorAxes);
  };
  return !is_sorted(axes) || (!isOneNode && count_if(axes, isMoved) > 1);
}

std::string oslo::spellLayoutPins(const json::Object &layout,
                                  const json::Object &plan) {
  PinSpeller pins(layout);
  pins.addMesh();
  // The devices do not settle `ep`, which lies within `dp`.
  const json::Object *model = plan.getObject("model");
  if (pins.has("dp") && !pins.has("ep") &&
      (!model || model->getBoolean("has_experts") != false))
    pins.add("ep");
  if (pins.has("tp"))
    pins.add("sp");
  if (pins.has("cp") || (pins.has("sp", "0") && pins.has("tp_mode", "1d")))
    pins.add("cp_mode");
  if (needsOrder(layout, plan))
    pins.add("order");
  pins.add("microbatch");
  bool hasReplicas =
      any_of(ArrayRef<StringRef>{"dp", "cp", "d", "h", "w", "tp_depth"},
             [&](StringRef key) { return pins.has(key); });
  pins.add("zero", hasReplicas ? "" : "0");
  pins.add("schedule", pins.has("pp") ? "" : "1f1b");
  if (layout.getString("schedule") == "interleaved")
    pins.add("chunks");
  pins.add("remat", "auto");
  pins.add("swap", "auto");
  pins.add("attention", "fused");
  return pins.getPins();
}

std::string oslo::spellLayoutPins(const json::Object &plan) {
  const json::Object *layout = plan.getObject("layout");
  return layout ? spellLayoutPins(*layout, plan) : "";
}

std::string oslo::advisePins(const json::Object &plan) {
  return "plan again with --pin " +
         runtime::quoteForShell(spellLayoutPins(plan));
}
