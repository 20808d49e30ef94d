//===- Rotary.cpp - Rotary position embeddings ----------------------------===//

#include "tools/import/families/Rotary.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace oslo;

constexpr double kFullTurn = 2 * std::numbers::pi;

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

namespace {

class RotaryReader {
public:
  RotaryReader(Config &config, int64_t maxPositions)
      : config(config), maxPositions(static_cast<double>(maxPositions)),
        section(config.isTruthy("rope_scaling") ? "rope_scaling"
                                                : "rope_parameters") {}

  RotaryConfig read(int64_t depth, int64_t sequence, double usualTheta);

private:
  std::string key(StringRef name) const { return (section + "." + name).str(); }
  /// For a key that may stand in the section, or else at the top level.
  std::string innerOrOuter(StringRef name) {
    return config.isTruthy(key(name)) ? key(name) : name.str();
  }
  /// For a key whose zero means the default.
  double getNonZero(StringRef name, double fallback) {
    return config.isTruthy(key(name)) ? config.getPositive(key(name), fallback)
                                      : fallback;
  }
  double getTrainedPositions();
  void readDynamic(RotaryConfig &rotary, int64_t sequence);
  void readLlama3(RotaryConfig &rotary);
  void readYarn(RotaryConfig &rotary);
  double readYarnAmplitude(double factor);

  Config &config;
  double maxPositions;
  StringRef section;
};

} // namespace

double RotaryReader::getTrainedPositions() {
  StringRef name = "original_max_position_embeddings";
  return config.getPositive(name, config.getPositive(key(name), maxPositions));
}

void RotaryReader::readDynamic(RotaryConfig &rotary, int64_t sequence) {
  double factor = config.getPositive(key("factor"), std::nullopt);
  double stretch = std::max(1.0, static_cast<double>(sequence) / maxPositions);
  auto depth = static_cast<double>(rotary.depth);
  // A single pair has frequency 1 whatever theta is.
  if (depth > 2)
    rotary.theta *= std::pow(factor * (stretch - 1) + 1, depth / (depth - 2));
  rotary.stretches = true;
}

void RotaryReader::readLlama3(RotaryConfig &rotary) {
  rotary.factor = config.getPositive(key("factor"), std::nullopt);
  double low = config.getPositive(key("low_freq_factor"), std::nullopt);
  double high = config.getPositive(key("high_freq_factor"), std::nullopt);
  if (high <= low)
    config.refuse(key("high_freq_factor"), "must be above low_freq_factor");
  double positions = getTrainedPositions();
  rotary.getUnscaledShare = [=](Scalar, Scalar frequency) {
    Scalar turns = frequency * (positions / kFullTurn);
    return (turns - low) * (1 / (high - low));
  };
}

double RotaryReader::readYarnAmplitude(double factor) {
  auto amplify = [&](double strength) {
    return 1 + 0.1 * strength * std::log(std::max(factor, 1.0));
  };
  double above = getNonZero("mscale", 0);
  double below = getNonZero("mscale_all_dim", 0);
  return config.getPositive(
      key("attention_factor"),
      above > 0 && below > 0 ? amplify(above) / amplify(below) : amplify(1));
}

void RotaryReader::readYarn(RotaryConfig &rotary) {
  double positions = getTrainedPositions();
  rotary.factor = config.getPositive(key("factor"), maxPositions / positions);
  rotary.amplitude = readYarnAmplitude(rotary.factor);

  auto depth = static_cast<double>(rotary.depth);
  auto findPairWithTurns = [&](double turns) {
    return depth * std::log(positions / (turns * kFullTurn)) /
           (2 * std::log(rotary.theta));
  };
  double first = findPairWithTurns(getNonZero("beta_fast", 32));
  double last = findPairWithTurns(getNonZero("beta_slow", 1));
  if (config.getFlag(key("truncate"), /*ifAbsent=*/true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, depth - 1);
  if (last == first)
    last += 0.001;
  rotary.getUnscaledShare = [=](Scalar pair, Scalar) {
    return (pair - last) * (1 / (first - last));
  };
}

RotaryConfig RotaryReader::read(int64_t depth, int64_t sequence,
                                double usualTheta) {
  std::string thetaKey = innerOrOuter("rope_theta");
  RotaryConfig rotary{depth, config.getPositive(thetaKey, usualTheta)};
  if (rotary.theta <= 1)
    config.refuse(thetaKey, "must be above 1");
  std::string shareKey = innerOrOuter("partial_rotary_factor");
  if (config.getPositive(shareKey, 1) != 1)
    config.decline(shareKey, "this family rotates whole heads");

  std::string kindKey =
      key(config.isTruthy(key("rope_type")) ? "rope_type" : "type");
  std::string kind = config.getString(kindKey, "default");
  if (kind == "linear")
    rotary.factor = config.getPositive(key("factor"), std::nullopt);
  else if (kind == "dynamic")
    readDynamic(rotary, sequence);
  else if (kind == "llama3")
    readLlama3(rotary);
  else if (kind == "yarn")
    readYarn(rotary);
  else if (kind != "default")
    config.decline(kindKey, "must be default, linear, dynamic, llama3 or yarn");
  else if (config.isTruthy(key("full_attention")))
    config.decline(section, "all layers of this family rotate alike");
  return rotary;
}

RotaryConfig RotaryConfig::read(Config &config, int64_t depth,
                                int64_t maxPositions, int64_t sequence,
                                double usualTheta) {
  for (StringRef section : {"rope_scaling", "rope_parameters"})
    if (config.isTruthy(section) && !config.isObject(section))
      config.refuse(section, "must be an object");
  return RotaryReader(config, maxPositions).read(depth, sequence, usualTheta);
}

//===----------------------------------------------------------------------===//
// Building
//===----------------------------------------------------------------------===//

static Scalar getFrequency(const RotaryConfig &config, Scalar pair) {
  double decay = 2 * std::log(config.theta) / static_cast<double>(config.depth);
  Scalar frequency = (pair * -decay).exp();
  if (config.factor == 1)
    return frequency;
  if (!config.getUnscaledShare)
    return frequency * (1 / config.factor);
  Scalar share = config.getUnscaledShare(pair, frequency)
                     .max(pair.like(0))
                     .min(pair.like(1));
  return frequency * (share * (1 - 1 / config.factor) + 1 / config.factor);
}

template <typename Wave>
static Value buildTable(TensorBuilder &b, Value positions, Value frequencies,
                        double amplitude) {
  bool isShared = getTensorType(positions).getRank() == 1;
  return b.map(isShared ? "s,p->sp" : "bs,p->bsp", {positions, frequencies},
               [&](ScalarBuilder &s) {
                 Scalar wave = (s[0].toFloat() * s[1]).apply<Wave>();
                 return amplitude == 1 ? wave : wave * amplitude;
               });
}

RotaryTables::RotaryTables(TensorBuilder &b, const RotaryConfig &config,
                           Value positions) {
  Value frequencies = b.map(b.iota(config.depth / 2), [&](ScalarBuilder &s) {
    return getFrequency(config, s[0].toFloat());
  });
  cosines =
      buildTable<math::CosOp>(b, positions, frequencies, config.amplitude);
  sines = buildTable<math::SinOp>(b, positions, frequencies, config.amplitude);
}

Value RotaryTables::rotate(TensorBuilder &b, Value heads) const {
  int64_t last = getTensorType(heads).getRank() - 1;
  int64_t pairs = getTensorType(cosines).getShape().back();
  StringRef table = getTensorType(cosines).getRank() == 2 ? "sp" : "bsp";
  StringRef term = last == 3 ? "bshp" : "bshgp";
  std::string indices = Indices::join({term, term, table, table}, term);
  SmallVector<Value> inputs = {b.slice(heads, last, 0, pairs),
                               b.slice(heads, last, pairs, pairs), cosines,
                               sines};
  Value first = b.map(indices, inputs, [](ScalarBuilder &s) {
    return s[0] * s[2] - s[1] * s[3];
  });
  Value second = b.map(indices, inputs, [](ScalarBuilder &s) {
    return s[1] * s[2] + s[0] * s[3];
  });
  return b.concat({first, second}, last);
}
