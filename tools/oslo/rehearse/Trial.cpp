//===- Trial.cpp - Two binaries, trained side by side ---------------------===//

#include "tools/oslo/rehearse/Trial.h"

#include "tools/oslo/Output.h"
#include "tools/oslo/rehearse/Agreement.h"
#include "tools/support/Messages.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/StringSwitch.h"

#include <cmath>

using namespace llvm;
using namespace oslo;
using namespace oslo::rehearse;

namespace {
/// In the order of `kChecks`.
template <typename T> using EachCheck = std::array<T, 4>;

struct Precision {
  StringRef dtype;
  /// More than the rounding that sums of this type gather.
  double nudge;
  EachCheck<double> tolerances;
};

class Trainer {
public:
  Trainer(Workspace &workspace, const Trial &trial)
      : workspace(workspace), trial(trial) {}

  /// Writes the weights that all runs start from, as the folder `kStart`.
  Error writeStart();
  Expected<Run> train(StringRef binary, StringRef start);
  Expected<EachCheck<Distances>> compare(const Run &found,
                                         const Run &wanted) const;

private:
  Error fit(StringRef binary, StringRef out, ArrayRef<std::string> more);

  Workspace &workspace;
  const Trial &trial;
};
} // namespace

constexpr StringLiteral kStart = "start", kNudged = "nudged";
constexpr EachCheck<StringRef> kChecks{"loss", "grad_norm", "weights",
                                       "gradients"};
constexpr Precision kPrecisions[] = {
    {"f32", 0x1p-18, {1e-4, 1e-3, 1e-2, 1e-2}},
    {"f16", 0x1p-11, {2e-3, 1e-2, 5e-2, 5e-2}},
    {"bf16", 0x1p-8, {1e-2, 4e-2, 1e-1, 1e-1}}};
/// A layout may be this many times as far from the reference as rounding takes
/// it.
constexpr double kNoiseMargin = 3;
/// However much a model magnifies rounding.
constexpr EachCheck<double> kWidestTolerances{2e-2, 1e-1, 5e-1, 5e-1};

Error Trainer::fit(StringRef binary, StringRef out,
                   ArrayRef<std::string> more) {
  std::vector<std::string> flags{"--data=" + workspace.getPath(kData),
                                 formatv("--seed={0}", trial.seed)};
  if (trial.dtype == "f16")
    flags.emplace_back("--loss-scale=256");
  if (!trial.weights.empty())
    flags.push_back("--weights=" + trial.weights);
  append_range(flags, more);
  Progress progress("training the " + binary.str() + " layout");
  if (Error error = workspace.fit(binary, out, flags))
    return makeError("the {0} layout did not train: {1}", binary,
                     toString(std::move(error)));
  return Error::success();
}

Error Trainer::writeStart() {
  return fit(kReference, kStart, {"--steps=1", "--lr=0"});
}

static StringRef getKind(StringRef optimizer) {
  return optimizer.split('+').first;
}

/// With a rate of 1, Adam moves each weight by about 1, LAMB each tensor by its
/// norm, and NovoGrad a whole tensor by 1.
static StringRef getRate(StringRef optimizer) {
  return StringSwitch<StringRef>(getKind(optimizer))
      .Case("sgd", "0.02")
      .Case("novograd", "0.01")
      .Case("lamb", "1e-3")
      .Case("rmsprop", "1e-5")
      .Default("1e-4");
}

Expected<Run> Trainer::train(StringRef binary, StringRef start) {
  std::string out = formatv("{0}-from-{1}", binary, start);
  // Steps are small, so that the runs do not drift apart.
  if (Error error = fit(binary, out,
                        {formatv("--steps={0}", trial.steps),
                         formatv("--save-every={0}", trial.steps),
                         formatv("--lr={0}", getRate(trial.optimizer)).str(),
                         "--weights=" + workspace.getPath(start)}))
    return error;
  return Run::read(workspace.getPath(start), workspace.getPath(out));
}

Expected<EachCheck<Distances>> Trainer::compare(const Run &found,
                                                const Run &wanted) const {
  // Gradients differ widely in size, but AdamW moves all tensors about equally
  // far. So its weights do not show a gradient that is off by a factor.
  constexpr double kFloorOfGradients = 0.01, kFloorOfAdamW = 0.5;
  bool isSgd = getKind(trial.optimizer) == "sgd";
  Distances weights, gradients;
  if (Error error = compareWeights(found, wanted,
                                   isSgd ? kFloorOfGradients : kFloorOfAdamW)
                        .moveInto(weights))
    return error;
  if (!isSgd)
    if (Error error = compareGradients(found, wanted, kFloorOfGradients)
                          .moveInto(gradients))
      return error;
  return EachCheck<Distances>{compareSteps(found.losses, wanted.losses),
                              compareSteps(found.norms, wanted.norms), weights,
                              gradients};
}

/// How far the reference is from itself when its weights are rounded otherwise.
/// Where ReLUs, routers or statistics magnify rounding, no layout can be
/// nearer.
static Expected<EachCheck<Distances>> measureNoise(Workspace &workspace,
                                                   Trainer &trainer,
                                                   const Run &reference,
                                                   double nudge) {
  if (Error error =
          nudgeWeights(reference.start, workspace.getPath(kNudged), nudge))
    return error;
  Expected<Run> nudged = trainer.train(kReference, kNudged);
  if (!nudged)
    return nudged.takeError();
  return trainer.compare(*nudged, reference);
}

static json::Value toNumber(double value) {
  return std::isfinite(value) ? json::Value(value) : nullptr;
}

static json::Array describeSteps(const Run &found, const Run &wanted) {
  json::Array steps;
  for (size_t step : seq(wanted.losses.size()))
    steps.push_back(
        json::Object{{"loss", toNumber(found.losses[step])},
                     {"grad_norm", toNumber(found.norms[step])},
                     {"reference_loss", toNumber(wanted.losses[step])},
                     {"reference_grad_norm", toNumber(wanted.norms[step])}});
  return steps;
}

static const Distance &getLargest(const Distances &distances) {
  return *std::ranges::max_element(distances, {}, &Distance::relative);
}

/// Leaves out the few tensors whose change is mostly rounding, as that of a
/// key's bias is under AdamW. Gives their names.
static json::Array dropNoisy(Distances &distances, Distances &noise) {
  StringSet<> noisy;
  for (const Distance &own : noise)
    if (kNoiseMargin * own.relative > kWidestTolerances.back())
      noisy.insert(own.where);
  if (2 * noisy.size() > noise.size())
    return {};
  auto isNoisy = [&](const Distance &each) {
    return noisy.contains(each.where);
  };
  json::Array names;
  for (const Distance &own : make_filter_range(noise, isNoisy))
    names.push_back(json::fixUTF8(own.where));
  erase_if(distances, isNoisy);
  erase_if(noise, isNoisy);
  return names;
}

/// `noise` is null if it was not measured.
static json::Object judge(size_t index, Distances &distances, Distances *noise,
                          double tolerance) {
  json::Object check{{"name", kChecks[index]}};
  if (noise) {
    if (is_contained({"weights", "gradients"}, kChecks[index]))
      check["not_judged"] = dropNoisy(distances, *noise);
    double own = getLargest(*noise).relative;
    check["noise"] = toNumber(own);
    tolerance =
        std::clamp(kNoiseMargin * own, tolerance, kWidestTolerances[index]);
  }
  const auto &[relative, where] = getLargest(distances);
  check["difference"] = toNumber(relative);
  check["where"] = relative > 0 ? json::fixUTF8(where) : "";
  check["tolerance"] = tolerance;
  check["agrees"] = relative <= tolerance;
  return check;
}

Expected<json::Object> rehearse::runTrial(Workspace &workspace,
                                          const Trial &trial) {
  Trainer trainer(workspace, trial);
  Run reference, rehearsed;
  EachCheck<Distances> distances;
  if (Error error = trainer.writeStart())
    return error;
  if (Error error = trainer.train(kReference, kStart).moveInto(reference))
    return error;
  if (Error error = trainer.train(kRehearsed, kStart).moveInto(rehearsed))
    return error;
  if (Error error = trainer.compare(rehearsed, reference).moveInto(distances))
    return error;

  const Precision &precision =
      *std::ranges::find(kPrecisions, trial.dtype, &Precision::dtype);
  std::optional<EachCheck<Distances>> noise;
  json::Array checks;
  bool allAgree = true;
  for (auto [index, each, tolerance] :
       enumerate(distances, precision.tolerances)) {
    if (each.empty())
      continue;
    bool isFar = getLargest(each).relative > tolerance;
    if (isFar && !noise)
      if (Error error =
              measureNoise(workspace, trainer, reference, precision.nudge)
                  .moveInto(noise))
        return error;
    json::Object check =
        judge(index, each, isFar ? &(*noise)[index] : nullptr, tolerance);
    allAgree &= *check.getBoolean("agrees");
    checks.push_back(std::move(check));
  }
  return json::Object{{"agrees", allAgree},
                      {"checks", std::move(checks)},
                      {"steps", describeSteps(rehearsed, reference)}};
}
