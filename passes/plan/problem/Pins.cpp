//===- Pins.cpp - The choices that a user fixes ---------------------------===//

#include "passes/plan/problem/Pins.h"

#include "passes/pipeline/Table.h"
#include "passes/plan/text/Refusals.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace llvm;
using namespace oslo;

static constexpr int64_t kMaxSize = int64_t{1} << 30;

namespace {
struct Key {
  StringRef name;
  /// The values that plans may have, between bars. Empty for any size.
  StringRef supported;
};

struct SwapPin {
  StringRef value;
  bool swap;
  Offload offload;
};
} // namespace

static constexpr Key kKeys[] = {
    {"dp", ""},
    {"tp", ""},
    {"pp", ""},
    {"microbatch", ""},
    {"sp", "0|1"},
    {"zero", "0|1|2|3"},
    {"schedule", "gpipe|1f1b|interleaved|zero-bubble|v"},
    {"chunks", ""},
    {"remat", "none|selective|full|auto"},
    {"swap", "none|auto|all|activations|optimizer|state"},
    {"attention", "fused|unfused"},
    {"cp", ""},
    {"cp_mode", "ring|heads"},
    {"ep", ""},
    {"d", ""},
    {"h", ""},
    {"w", ""},
    {"tp_mode", "1d|2d|2.5d|3d"},
    {"tp_depth", ""},
    {"order", ""},
    {"for", "megatron|torchtitan|deepspeed"},
};

static constexpr SwapPin kSwapPins[] = {
    {"none", false, Offload::None},
    {"activations", true, Offload::None},
    {"optimizer", false, Offload::Optimizer},
    {"state", false, Offload::Weights},
    {"all", true, Offload::Weights},
};

StringRef oslo::spellSwap(bool swap, Offload offload) {
  for (const SwapPin &pin : kSwapPins)
    if (pin.swap == swap && pin.offload == offload)
      return pin.value;
  return "auto";
}

static std::optional<int64_t> parseSize(StringRef text) {
  int64_t size = 0;
  if (text.getAsInteger(10, size) || size < 1 || size > kMaxSize)
    return std::nullopt;
  return size;
}

static bool isAmong(StringRef value, StringRef choices) {
  if (choices.empty())
    return parseSize(value).has_value();
  return is_contained(split(choices, '|'), value);
}

static Error checkPin(StringRef name, StringRef value) {
  const Key *key =
      find_if(kKeys, [&](const Key &key) { return key.name == name; });
  if (key == std::end(kKeys)) {
    SmallVector<StringRef> names;
    for (const Key &known : kKeys)
      names.push_back(known.name);
    return refuseName("pin", name, names);
  }
  std::string pin = ("pin " + name + "=" + value).str();
  if (name == "order") {
    Error error = AxisOrder::parse(value).takeError();
    return error ? createStringError(pin + " " + toString(std::move(error)))
                 : Error::success();
  }
  if (isAmong(value, key->supported))
    return Error::success();
  if (key->supported.empty())
    return createStringError(
        pin + " is not a size, wanted a whole number from 1 to " +
        Twine(kMaxSize));
  return createStringError(pin + " has an unknown value; use " + name + "=" +
                           key->supported);
}

static Error checkChunks(const Pins &pins) {
  if (!pins.schedule || !pins.chunks)
    return Error::success();
  int64_t wanted = getFixedChunks(*pins.schedule).value_or(*pins.chunks);
  if (wanted == pins.chunks)
    return Error::success();
  return createStringError("schedule=" + stringifySchedule(*pins.schedule) +
                           " has chunks=" + Twine(wanted) +
                           ", found chunks=" + Twine(*pins.chunks) +
                           "; drop chunks, or use schedule=interleaved");
}

Expected<Pins> oslo::parsePins(StringRef text) {
  StringMap<StringRef> values;
  for (StringRef item : split(text, ',')) {
    if (item.trim().empty())
      continue;
    if (!item.contains('='))
      return createStringError("pin '" + item.trim() +
                               "' has no value; write it as in tp=2");
    StringRef name = item.split('=').first.trim();
    StringRef value = item.split('=').second.trim();
    if (Error error = checkPin(name, value))
      return error;
    StringRef earlier = values.try_emplace(name, value).first->second;
    if (earlier != value)
      return createStringError("pins " + name + "=" + earlier + " and " + name +
                               "=" + value + " contradict each other");
  }

  auto flag = [&](StringRef name, StringRef on) -> std::optional<bool> {
    StringRef value = values.lookup(name);
    if (value.empty())
      return std::nullopt;
    return value == on;
  };
  Pins pins;
  for (auto [name, size] : kSizePins)
    pins.*size = parseSize(values.lookup(name));
  pins.tpMode = symbolizeTensorMode(values.lookup("tp_mode"));
  pins.cpMode = symbolizeContextMode(values.lookup("cp_mode"));
  if (values.contains("order"))
    pins.order = cantFail(AxisOrder::parse(values.lookup("order")));
  pins.microbatch = parseSize(values.lookup("microbatch"));
  pins.chunks = parseSize(values.lookup("chunks"));
  if (values.contains("zero"))
    pins.zero = parseSize(values.lookup("zero")).value_or(0);
  pins.trainer = values.lookup("for");
  pins.sp = flag("sp", "1");
  pins.schedule = symbolizeSchedule(values.lookup("schedule"));
  pins.remat = symbolizeRemat(values.lookup("remat"));
  pins.unfusedAttention = flag("attention", "unfused");
  for (const SwapPin &pin : kSwapPins)
    if (pin.value == values.lookup("swap"))
      std::tie(pins.swap, pins.offload) = std::pair(pin.swap, pin.offload);
  if (Error error = checkChunks(pins))
    return error;
  return pins;
}
