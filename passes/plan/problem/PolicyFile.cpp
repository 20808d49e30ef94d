//===- PolicyFile.cpp - Patterns and pins for each device -----------------===//

#include "passes/plan/problem/PolicyFile.h"

#include "passes/plan/problem/Pins.h"
#include "passes/plan/text/JsonText.h"
#include "passes/plan/text/Refusals.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace oslo;

constexpr int64_t kPolicyVersion = 1;

namespace {
struct Entry {
  std::string device;
  bool isForCluster = false;
  Policies policies;
  std::vector<std::string> pins;
};
} // namespace

json::Value oslo::toJSON(const Policies &policies) {
  json::Object object;
  for (Policy policy : kPolicies)
    object[stringifyPolicy(policy)] = json::Array(policies.getPatterns(policy));
  return object;
}

Expected<Policies> oslo::readPolicies(const json::Object &json) {
  Policies policies;
  for (Policy policy : kPolicies) {
    StringRef key = stringifyPolicy(policy);
    const json::Value *list = json.get(key);
    std::vector<std::string> patterns;
    if (json::Path::Root root; list && !fromJSON(*list, patterns, root))
      return refuseValue(key, list, "a list of patterns in quotes");
    for (StringRef pattern : patterns)
      if (Error error = compilePattern(pattern).takeError())
        return error;
    policies.add(policy, patterns);
  }
  return policies;
}

static Expected<std::vector<std::string>> readPins(const json::Value &json) {
  const json::Object *object = json.getAsObject();
  if (!object)
    return refuseValue("pins", &json, R"(an object such as {"tp": 2})");
  std::vector<std::string> pins;
  for (const auto *entry : json::sortedElements(*object)) {
    const auto &[key, value] = *entry;
    std::optional<StringRef> word = value.getAsString();
    pins.push_back(key.str() + "=" +
                   (word ? word->str() : formatv("{0}", value).str()));
  }
  if (Error error = parsePins(join(pins, ",")).takeError())
    return error;
  return pins;
}

/// What a file may call the cluster's devices.
static SmallVector<std::string> getDeviceTypes(const Cluster &cluster) {
  SmallVector<std::string> types{cluster.name};
  if (cluster.target == Target::Cuda)
    types.push_back("sm_" + std::to_string(cluster.cudaArchitecture));
  types.push_back(stringifyTarget(cluster.target).str());
  return types;
}

static Expected<Entry> readEntry(const json::Value &json,
                                 const Cluster &cluster) {
  const json::Object *object = json.getAsObject();
  if (!object)
    return createStringError(formatv("found {0}, wanted an object", json));
  if (Error error = checkKeys(
          *object, {"device", "keep", "swap", "recompute", "pins", "note"}))
    return error;
  std::optional<StringRef> device = object->getString("device");
  if (!device)
    return refuseValue("device", object->get("device"),
                       R"(a pattern such as "h100|h200" or ".*")");
  Expected<Regex> regex = compilePattern(*device, Regex::IgnoreCase);
  if (!regex)
    return regex.takeError();

  Entry entry;
  entry.device = *device;
  entry.isForCluster = any_of(getDeviceTypes(cluster), [&](StringRef type) {
    return regex->match(type);
  });
  if (Error error = readPolicies(*object).moveInto(entry.policies))
    return error;
  if (const json::Value *pins = object->get("pins"))
    if (Error error = readPins(*pins).moveInto(entry.pins))
      return error;
  return entry;
}

/// Reads all entries, so that a mistake shows before that device is at hand.
static Expected<Entry> findEntry(const json::Value &json,
                                 const Cluster &cluster) {
  const json::Object *object = json.getAsObject();
  if (!object)
    return createStringError("wanted a JSON object");
  if (object->getInteger("version") != kPolicyVersion)
    return refuseValue("version", object->get("version"),
                       std::to_string(kPolicyVersion));
  if (Error error = checkKeys(*object, {"version", "policies"}))
    return error;
  const json::Array *list = object->getArray("policies");
  if (!list || list->empty())
    return refuseValue("policies", object->get("policies"),
                       "a list with an object for each type of device");

  std::vector<Entry> entries(list->size());
  for (auto [index, item, entry] : enumerate(*list, entries))
    if (Error error = readEntry(item, cluster).moveInto(entry))
      return createStringError(
          formatv("entry {0}: {1}", index + 1, toString(std::move(error))));
  auto found = find_if(entries, std::mem_fn(&Entry::isForCluster));
  if (found != entries.end())
    return *found;
  return createStringError(
      "it has no entry for this cluster's devices, which go by " +
      join(getDeviceTypes(cluster), ", ") + "; its entries are for " +
      join(map_range(entries, std::mem_fn(&Entry::device)), ", "));
}

static Expected<Entry> readFile(StringRef path, const Cluster &cluster) {
  Expected<json::Value> json = readHandwrittenJson(path);
  return json ? findEntry(*json, cluster) : json.takeError();
}

Error oslo::readPolicyFile(StringRef path, const Cluster &cluster,
                           Policies &policies, std::string &pins) {
  Expected<Entry> entry = readFile(path, cluster);
  if (!entry)
    return createStringError("policy file '" + path +
                             "': " + toString(entry.takeError()));
  for (Policy policy : kPolicies)
    policies.add(policy, entry->policies.getPatterns(policy));
  auto getKey = [](StringRef pin) { return pin.split('=').first.trim(); };
  for (const std::string &pin : entry->pins)
    if (none_of(split(pins, ','),
                [&](StringRef given) { return getKey(given) == getKey(pin); }))
      pins += "," + pin;
  return Error::success();
}
