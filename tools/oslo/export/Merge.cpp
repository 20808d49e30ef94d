//===- Merge.cpp - Adding an adapter to its model -------------------------===//

#include "tools/oslo/export/Merge.h"

#include "passes/plan/text/JsonText.h"
#include "runtime/support/Text.h"

#include "llvm/Support/JSON.h"

#include <cmath>

using namespace llvm;
using namespace oslo;
using namespace oslo::runtime;

static constexpr const char *kWayOut =
    "; give --adapter-only, and load that with PEFT";

namespace {
struct Settings {
  double alpha;
  bool isRankStabilised, isTransposed;
};

/// Adds `scale * left * right` to the rows of `base` that are read.
class Merged {
public:
  Merged(WholeTensor base, const WholeTensor &a, const WholeTensor &b,
         double scale, bool isTransposed)
      : base(std::move(base)), a(a), b(b), scale(scale),
        isTransposed(isTransposed) {}

  void operator()(int64_t first, std::span<float> values) {
    int64_t rank = a.shape[0], columns = base.shape[1];
    if (left.empty()) {
      left = isTransposed ? readTransposed(a) : readAll(b);
      right = isTransposed ? readTransposed(b) : readAll(a);
    }
    base.read(first, values);
    std::vector<float> sums;
    while (!values.empty()) {
      int64_t row = first / columns, column = first % columns;
      sums.assign(std::min(columns - column, std::ssize(values)), 0);
      for (int64_t inner = 0; inner < rank; ++inner) {
        float factor = left[row * rank + inner];
        const float *terms = &right[inner * columns + column];
        for (size_t i = 0; i < sums.size(); ++i)
          sums[i] += factor * terms[i];
      }
      for (size_t i = 0; i < sums.size(); ++i)
        values[i] += float(scale) * sums[i];
      first += std::ssize(sums);
      values = values.subspan(sums.size());
    }
    // Only one weight's adapter is in memory at a time.
    if (first == base.size()) {
      left = std::vector<float>();
      right = std::vector<float>();
    }
  }

private:
  static std::vector<float> readAll(const WholeTensor &tensor) {
    std::vector<float> values(tensor.size());
    tensor.read(0, values);
    return values;
  }

  static std::vector<float> readTransposed(const WholeTensor &tensor) {
    std::vector<float> values = readAll(tensor), transposed(values.size());
    int64_t rows = tensor.shape[0], columns = tensor.shape[1];
    for (int64_t i = 0; i < rows * columns; ++i)
      transposed[i % columns * rows + i / columns] = values[i];
    return transposed;
  }

  WholeTensor base, a, b;
  double scale;
  bool isTransposed;
  std::vector<float> left, right;
};
} // namespace

static Settings parseSettings(const std::string &text) {
  if (text.empty())
    fail("the adapter has no adapter_config.json, so it cannot be merged");
  Expected<json::Value> json = parseJsonText(text);
  if (!json)
    fail("cannot read adapter_config.json: ", toString(json.takeError()));
  const json::Object *config = json->getAsObject();
  if (!config || !config->getNumber("lora_alpha"))
    fail("adapter_config.json has no number as its lora_alpha, so the adapter "
         "cannot be merged");
  if (const json::Object *alphas = config->getObject("alpha_pattern");
      alphas && !alphas->empty())
    fail("an adapter with an alpha_pattern cannot be merged", kWayOut);
  return {*config->getNumber("lora_alpha"),
          config->getBoolean("use_rslora").value_or(false),
          config->getBoolean("fan_in_fan_out").value_or(false)};
}

/// Files may leave out the first part of a name, as GPT-2's do "transformer".
static WholeTensor &findWeight(WholeTensors &model, StringRef module) {
  for (StringRef name : {module, module.split('.').second})
    for (StringRef suffix : {".weight", ".kernel", "/kernel", ""})
      if (auto found = model.find((name + suffix).str()); found != model.end())
        return found->second;
  fail("the adapter is for '", module.str(),
       "', but the model has no weight of that name", kWayOut);
}

void oslo::mergeAdapter(WholeTensors &model, const WholeTensors &adapter,
                        const std::string &config) {
  Settings settings = parseSettings(config);
  for (const auto &[name, a] : adapter) {
    StringRef stem = name;
    if (stem.consume_back(".lora_B.weight") &&
        adapter.contains((stem + ".lora_A.weight").str()))
      continue;
    auto b = stem.consume_back(".lora_A.weight")
                 ? adapter.find((stem + ".lora_B.weight").str())
                 : adapter.end();
    if (b == adapter.end() || a.shape.size() != 2 ||
        b->second.shape.size() != 2 || a.shape[0] != b->second.shape[1])
      fail("the adapter's '", name, "' is not half of a plain LoRA pair",
           kWayOut);
    stem.consume_front("base_model.model.");
    WholeTensor &weight = findWeight(model, stem);
    int64_t rank = a.shape[0], in = a.shape[1], out = b->second.shape[0];
    bool isTransposed = in == out ? settings.isTransposed
                                  : weight.shape == std::vector{in, out};
    if (!isTransposed ? weight.shape != std::vector{out, in}
                      : weight.shape != std::vector{in, out})
      fail("the weight of '", stem.str(), "' has shape ",
           formatShape(weight.shape), ", but its adapter is for ",
           formatShape({out, in}), kWayOut);
    double scale =
        settings.alpha /
        (settings.isRankStabilised ? std::sqrt(double(rank)) : double(rank));
    weight = computeTensor(StoredType::F32, weight.shape, /*isComplex=*/false,
                           Merged(weight, a, b->second, scale, isTransposed));
  }
}
