//===- Cluster.cpp - Presets and cluster files ----------------------------===//

#include "passes/plan/cluster/Cluster.h"

#include "passes/plan/cluster/CpuUnits.h"
#include "passes/plan/cluster/LocalCluster.h"
#include "passes/plan/text/JsonText.h"
#include "passes/plan/text/Refusals.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace oslo;

static constexpr int64_t kMaxDevices = 1 << 20;

static constexpr std::array<StringLiteral, 4> kLinkKinds{
    "nvlink", "pcie", "network", "shared_memory"};

namespace {
/// The values of a figure. Those from `Optional` on may be left out.
enum class Rule : uint8_t {
  Required,
  Rate,
  Seconds,
  Optional,
  OptionalRate,
  Share
};
} // namespace

using CoreSeconds = decltype(Cluster::coreSeconds);

/// The one list of a cluster file's keys, for reading and for writing.
static void visitFields(Cluster &cluster, auto visit) {
  visit("name", cluster.name, Rule::Required);
  visit("target", cluster.target, Rule::Required);
  visit("cuda_architecture", cluster.cudaArchitecture, Rule::Required);
  visit("devices", cluster.devices, Rule::Required);
  visit("devices_per_node", cluster.devicesPerNode, Rule::Required);
  visit("memory_bytes", cluster.memoryBytes, Rule::Required);
  visit("host_memory_bytes", cluster.hostMemoryBytes, Rule::Required);
  visit("multiprocessors", cluster.multiprocessors, Rule::Required);
  visit("product_flops_f32", cluster.productFlopsF32, Rule::Rate);
  visit("product_flops_16", cluster.productFlops16, Rule::Rate);
  visit("scalar_flops", cluster.scalarFlops, Rule::Rate);
  visit("memory_bandwidth", cluster.memoryBandwidth, Rule::Rate);
  visit("product_efficiency", cluster.productEfficiency, Rule::Share);
  visit("attention_efficiency", cluster.attentionEfficiency, Rule::Share);
  visit("memory_efficiency", cluster.memoryEfficiency, Rule::Share);
  visit("launch_latency", cluster.launchLatency, Rule::Seconds);
  visit("core_seconds", cluster.coreSeconds, Rule::Optional);
  visit("intra_node", cluster.intraNode, Rule::Required);
  visit("inter_node", cluster.interNode, Rule::Required);
  visit("host_link", cluster.hostLink, Rule::Required);
  visit("switch_reduces", cluster.switchReduces, Rule::Optional);
  visit("context_bytes", cluster.contextBytes, Rule::Required);
  visit("communicator_bytes", cluster.communicatorBytes, Rule::Required);
}

static void visitFields(Link &link, auto visit) {
  visit("kind", link.kind, Rule::Required);
  visit("bandwidth", link.bandwidth, Rule::Rate);
  visit("latency", link.latency, Rule::Seconds);
  visit("node_bandwidth", link.nodeBandwidth, Rule::OptionalRate);
  visit("efficiency", link.efficiency, Rule::Share);
}

/// A unit that is visited and left at 0 is not measured.
static void visitFields(CoreSeconds &seconds, auto visit) {
  for (const CpuUnitInfo &info : kCpuUnits)
    visit(info.key, seconds[info.key.str()], Rule::Optional);
  std::erase_if(seconds, [](const auto &unit) { return unit.second == 0; });
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

static json::Object writeFields(auto group);

static json::Value writeField(json::Value value) { return value; }
static json::Value writeField(Target target) { return stringifyTarget(target); }
static json::Value writeField(LinkKind kind) {
  return kLinkKinds[llvm::to_underlying(kind)];
}
static json::Value writeField(const CoreSeconds &seconds) {
  json::Object object;
  for (const auto &[key, value] : seconds)
    object[key] = value;
  return object;
}
static json::Value writeField(Link link) { return writeFields(link); }

static json::Object writeFields(auto group) {
  json::Object object;
  visitFields(group, [&](StringRef key, const auto &field, Rule) {
    object[key] = writeField(field);
  });
  return object;
}

json::Value oslo::toJSON(const Cluster &cluster) {
  json::Object object = writeFields(cluster);
  object["version"] = Cluster::kVersion;
  return object;
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

namespace {
/// A value in a file, to be read into a field.
struct Entry {
  Error expect(bool isValid, StringRef wanted) const {
    return isValid ? Error::success() : refuseValue(path, &json, wanted);
  }

  Error read(std::string &field) const {
    field = json.getAsString().value_or("");
    return expect(!field.empty(), "a name");
  }
  Error read(bool &field) const {
    field = json.getAsBoolean().value_or(false);
    return expect(json.getAsBoolean().has_value(), "true or false");
  }
  Error read(Target &field) const {
    std::optional<Target> target =
        symbolizeTarget(json.getAsString().value_or(""));
    field = target.value_or(field);
    return expect(target.has_value(), R"("cpu" or "cuda")");
  }
  Error read(LinkKind &field) const {
    const auto *kind = find(kLinkKinds, json.getAsString().value_or(""));
    field = static_cast<LinkKind>(kind - kLinkKinds.begin());
    return expect(kind != kLinkKinds.end(), "one of " + join(kLinkKinds, ", "));
  }
  Error read(int64_t &field) const {
    std::string digits = std::to_string(json.getAsInteger().value_or(-1));
    field = expectedToOptional(parseBytes(json.getAsString().value_or(digits)))
                .value_or(-1);
    return expect(field >= 0, R"(a whole number, or a size such as "80GiB")");
  }
  /// The bounds catch figures in other units, and keep all times finite.
  Error read(double &field) const {
    field = json.getAsNumber().value_or(-1);
    if (rule == Rule::Share)
      return expect(field >= 1e-12 && field <= 1, "a share from 1e-12 to 1");
    if (field == 0 && rule >= Rule::Optional)
      return Error::success();
    if (rule == Rule::Rate || rule == Rule::OptionalRate)
      return expect(field >= 1e4 && field <= 1e30,
                    "1e4 to 1e30 a second, as in 50e9 for 50 GB/s");
    return expect(field > 0 && field <= 1,
                  "seconds above 0 and at most 1, as in 5e-6");
  }
  Error read(Link &field) const {
    if (!json.getAsObject())
      return expect(false, "an object with a kind, a bandwidth and a latency");
    return readFields(field, path + ".", {});
  }
  Error read(CoreSeconds &field) const {
    if (!json.getAsObject())
      return expect(false, "an object, as `oslo calibrate` writes it");
    return readFields(field, path + ".", {});
  }

  /// `keys` are allowed besides the fields.
  template <typename Group>
  Error readFields(Group &group, const std::string &prefix,
                   SmallVector<StringRef> keys) const;

  const json::Value &json;
  std::string path;
  Rule rule;
  /// Whether a preset has given every field a value already.
  bool hasPreset;
};
} // namespace

template <typename Group>
Error Entry::readFields(Group &group, const std::string &prefix,
                        SmallVector<StringRef> keys) const {
  const json::Object &object = *json.getAsObject();
  visitFields(group, [&](StringRef key, auto &, Rule) { keys.push_back(key); });
  Error error = checkKeys(object, keys, prefix);
  visitFields(group, [&](StringRef key, auto &field, Rule own) {
    if (error)
      return;
    std::string place = prefix + key.str();
    if (const json::Value *value = object.get(key))
      error = Entry{*value, place, own, hasPreset}.read(field);
    else if (own < Rule::Optional && !hasPreset)
      error = createStringError("'" + place +
                                "' is missing; give it, or name a 'preset'");
  });
  return error;
}

static Error checkCounts(const Cluster &cluster) {
  for (auto [key, count] : {std::pair("devices", cluster.devices),
                            {"devices_per_node", cluster.devicesPerNode},
                            {"multiprocessors", cluster.multiprocessors}})
    if (count < 1 || count > kMaxDevices)
      return createStringError(formatv(
          "'{0}' is a count of {1}, wanted 1 to {2}", key, count, kMaxDevices));
  if (cluster.target == Target::Cuda &&
      (cluster.cudaArchitecture < 80 || cluster.cudaArchitecture > 999))
    return createStringError(
        formatv("'cuda_architecture' is {0}, wanted a compute capability from "
                "80 on",
                cluster.cudaArchitecture));
  return Error::success();
}

/// Kernels and collectives are modelled for GPUs or for CPU ranks, not a mix.
static Error checkLinks(const Cluster &cluster) {
  bool isOnCpus = cluster.target == Target::Cpu;
  LinkKind kind = cluster.intraNode.kind;
  if (isOnCpus ? kind == LinkKind::SharedMemory
               : kind == LinkKind::NvLink || kind == LinkKind::Pcie)
    return Error::success();
  return createStringError(formatv(
      "'intra_node.kind' is {0}, wanted {1}", writeField(kind),
      isOnCpus ? "shared_memory for CPU ranks" : "nvlink or pcie for GPUs"));
}

/// `nodes` is another way to give `devices`.
static Error readNodes(const json::Object &object, Cluster &cluster) {
  const json::Value *value = object.get("nodes");
  if (!value)
    return Error::success();
  Entry entry{*value, "nodes", Rule::Required, /*hasPreset=*/false};
  int64_t nodes = value->getAsInteger().value_or(0);
  int64_t most = kMaxDevices / cluster.devicesPerNode;
  if (nodes < 1 || nodes > most)
    return entry.expect(false, formatv("1 to {0}", most).str());
  if (!object.get("devices"))
    cluster.devices = nodes * cluster.devicesPerNode;
  int64_t filled = divideCeilSigned(cluster.devices, cluster.devicesPerNode);
  return entry.expect(nodes == filled,
                      formatv("the {0} that {1} devices take at {2} to a node",
                              filled, cluster.devices, cluster.devicesPerNode)
                          .str());
}

static SmallVector<Cluster, 0> getPresets() {
  json::Value table = cantFail(json::parse(
#include "passes/plan/cluster/presets.json.inc"
      ));
  SmallVector<Cluster, 0> presets;
  for (const auto *entry : json::sortedElements(*table.getAsObject()))
    presets.push_back(cantFail(readCluster(entry->second)));
  return presets;
}

static Expected<Cluster> getPreset(StringRef name) {
  std::string names;
  for (Cluster &preset : getPresets()) {
    if (name.trim().equals_insensitive(preset.name))
      return preset;
    names += (names.empty() ? "" : ", ") + preset.name;
  }
  return createStringError("unknown preset '" + name + "', wanted one of " +
                           names);
}

Expected<Cluster> oslo::readCluster(const json::Value &json) {
  const json::Object *object = json.getAsObject();
  if (!object)
    return createStringError("wanted a JSON object");
  if (object->getInteger("version") != Cluster::kVersion)
    return refuseValue("version", object->get("version"),
                       std::to_string(Cluster::kVersion));
  std::string preset;
  if (const json::Value *value = object->get("preset"))
    if (Error error =
            Entry{*value, "preset", Rule::Required, false}.read(preset))
      return error;
  Expected<Cluster> cluster = preset.empty() ? Cluster() : getPreset(preset);
  if (!cluster)
    return cluster;
  json::Value filled = json;
  // `readNodes` counts them.
  if (object->get("nodes"))
    filled.getAsObject()->try_emplace("devices", 1);
  if (Error error =
          Entry{filled, "", Rule::Required, !preset.empty()}.readFields(
              *cluster, "", {"version", "preset", "source", "nodes"}))
    return error;
  if (Error error = checkCounts(*cluster))
    return error;
  if (Error error = readNodes(*object, *cluster))
    return error;
  if (Error error = checkLinks(*cluster))
    return error;
  return cluster;
}

static Expected<Cluster> readClusterFile(StringRef path) {
  // Each pass that needs the cluster reads it anew.
  if (sys::fs::get_file_type(path) == sys::fs::file_type::fifo_file)
    return createStringError("it is a pipe; save it as a file");
  Expected<json::Value> json = readHandwrittenJson(path);
  return json ? readCluster(*json) : json.takeError();
}

/// A preset's name is never taken for a file's.
static bool isPath(StringRef text) {
  if (text.ends_with_insensitive(".json") || text.contains('/'))
    return true;
  return sys::fs::is_regular_file(text) && !text.equals_insensitive("local") &&
         !expectedToOptional(getPreset(text));
}

static Expected<Cluster> findCluster(StringRef text) {
  if (text.equals_insensitive("local")) {
    std::optional<Cluster> gpus = findLocalGpus(getPresets());
    return gpus ? *gpus : describeCpu();
  }
  auto [name, count] = text.rsplit(':');
  // A colon may also be part of a path.
  if (isPath(count))
    name = text;
  Expected<Cluster> cluster = isPath(name) ? readClusterFile(name)
                              : name.equals_insensitive("local")
                                  ? describeCpu()
                                  : getPreset(name);
  if (!cluster || (name == text && isPath(name)))
    return cluster;
  if (name == text)
    return createStringError("the count of devices is missing, as in " + name +
                             ":8");
  int64_t devices = 0;
  if (count.getAsInteger(10, devices) || devices < 1 || devices > kMaxDevices)
    return createStringError(
        formatv("wanted 1 to {0} devices, as in {1}:8", kMaxDevices, name));
  if (cluster->target == Target::Cpu &&
      cluster->devices <= cluster->devicesPerNode)
    return shareMachine(*cluster, devices);
  cluster->devices = devices;
  return cluster;
}

Expected<Cluster> oslo::parseCluster(StringRef text) {
  Expected<Cluster> cluster = findCluster(text);
  if (Error error = cluster ? checkCounts(*cluster) : cluster.takeError())
    return createStringError("cluster '" + text +
                             "': " + toString(std::move(error)));
  return cluster;
}
