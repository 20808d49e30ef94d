//===- FitOptions.h - The flags of the fit command --------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_FITOPTIONS_H
#define OSLO_RUNTIME_TRAIN_FITOPTIONS_H

#include "runtime/Error.h"

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace oslo::runtime {

/// A wrong command line, which ends with exit status 2.
class UsageError : public Error {
public:
  using Error::Error;
};

enum class RateSchedule : uint8_t { Constant, Linear, Cosine };

/// Both ends belong to it, and steps count from 1.
struct StepRange {
  int64_t first = 1, last = 0;

  int64_t size() const { return last < first ? 0 : last - first + 1; }
  bool contains(int64_t step) const { return first <= step && step <= last; }
};

struct FitOptions {
  std::filesystem::path data;
  /// Of models and adapters. What they lack is drawn from the seed.
  std::vector<std::filesystem::path> weights;
  std::filesystem::path out = "run";
  std::optional<int64_t> steps; ///< One epoch if absent.
  double learningRate = 1e-4;
  std::optional<double> weightDecay; ///< The optimizer's default if absent.
  double clipNorm = 1;               ///< 0 turns clipping off.
  RateSchedule schedule = RateSchedule::Constant;
  int64_t warmupSteps = 0;
  float lossScale = 65536;
  int64_t growthInterval = 2000;
  /// The flag of one of those two that was given, which only f16 can obey.
  std::string scalingFlag;
  uint64_t seed = 0;
  bool shuffle = true;
  int64_t saveEvery = 0; ///< 0: no checkpoints.
  bool resume = false;
  bool saveModel = true;
  bool profile = false;
  std::optional<StepRange> profileSteps;
};

/// Takes `--flag value` and `--flag=value`; a repeated flag's last value holds.
/// Touches no file. Throws `UsageError`, also if `--data` is missing.
FitOptions parseFitOptions(std::span<const std::string> words);

/// For a command that forwards fit flags: whether a flag such as "--lr" takes a
/// value, or nothing if it is no fit flag.
std::optional<bool> fitFlagTakesValue(std::string_view flag);

/// One indented line for each flag.
std::string fitFlagsHelp();

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_FITOPTIONS_H
