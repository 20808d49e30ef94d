//===- Calibrate.cpp - `oslo calibrate` -----------------------------------===//

#include "tools/calibrate/Calibrate.h"
#include "tools/oslo/Command.h"
#include "tools/support/Files.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace oslo;

namespace {
struct CalibrateCommand : Command {
  CalibrateCommand();
  Error run() override;

  std::string cluster = "local", output = "-";
  std::optional<double> seconds;
};
} // namespace

CalibrateCommand::CalibrateCommand() {
  name = "calibrate";
  usage = "[--cluster local|local:N] [-o cluster.json]";
  summary = "Measure this machine, and write it as a cluster file";
  examples = {"oslo calibrate --cluster local:2 --seconds 30 -o here.json"};
  flags = {{"--cluster", "CLUSTER", storeText(cluster),
            "the ranks to measure, and the figures to start from:\n"
            "local, local:N, PRESET:N or a file (default: local)"},
           {"--seconds", "N", storePositive(seconds),
            "how long to measure (default: 10)"},
           {"-o", "FILE", storeText(output),
            "where the cluster goes (default: the standard output)"}};
  afterword = "Let nothing else run meanwhile, and then plan with --cluster "
              "FILE.\n";
}

static std::string summarize(const Calibration &calibration) {
  const Cluster &cluster = calibration.cluster;
  std::string text =
      formatv("Measured {0} {1}{2}. Each has:\n", cluster.devices,
              cluster.target == Target::Cpu ? "CPU rank" : "GPU",
              cluster.devices == 1 ? "" : "s");
  auto addRate = [&](StringRef what, double rate, StringRef unit) {
    text += formatv("  {0,-20}{1,12:F1} {2}\n", what, rate / 1e9, unit);
  };
  addRate("f32 products", cluster.productFlopsF32, "GFLOP/s");
  addRate("16-bit products", cluster.productFlops16 * cluster.productEfficiency,
          "GFLOP/s");
  addRate("memory", cluster.memoryBandwidth * cluster.memoryEfficiency, "GB/s");
  addRate("copies to the host", cluster.hostLink.bandwidth, "GB/s");
  if (cluster.devices > 1)
    addRate("link to the others", cluster.intraNode.bandwidth, "GB/s");
  text += "Median error of the predicted times of the probes:\n";
  for (const Agreement &agreement : calibration.agreements)
    text += formatv("  {0,-20}{1,12:P0} of {2}\n", agreement.family,
                    agreement.medianError, agreement.probes);
  constexpr double kDoubtful = 0.25;
  if (any_of(calibration.agreements, [](const Agreement &agreement) {
        return agreement.medianError > kDoubtful;
      }))
    text += "Some are far off. If the machine was busy, measure again, or for "
            "more --seconds.\n";
  return text;
}

/// No figure is measured to more than four digits.
static void writeRounded(const json::Value &json, json::OStream &writer) {
  if (const json::Object *object = json.getAsObject())
    return writer.object([&] {
      for (const auto *entry : json::sortedElements(*object)) {
        writer.attributeBegin(entry->first);
        writeRounded(entry->second, writer);
        writer.attributeEnd();
      }
    });
  if (!json.getAsNumber() || json.getAsInteger())
    return writer.value(json);
  writer.rawValue([&](raw_ostream &stream) {
    stream << format("%.4g", *json.getAsNumber());
  });
}

Error CalibrateCommand::run() {
  constexpr double kUsualSeconds = 10;
  Expected<Cluster> estimate = parseCluster(cluster);
  if (!estimate)
    return estimate.takeError();
  // The file is opened first, so that a bad path costs no measuring.
  return writeFile(output, [&](raw_ostream &stream) -> Error {
    Expected<Calibration> calibration =
        calibrate(*estimate, seconds.value_or(kUsualSeconds));
    if (!calibration)
      return calibration.takeError();
    errs() << summarize(*calibration);
    json::Value json = toJSON(calibration->cluster);
    json.getAsObject()->try_emplace("source", "measured by oslo calibrate");
    json::OStream writer(stream, /*IndentSize=*/2);
    writeRounded(json, writer);
    stream << "\n";
    return Error::success();
  });
}

std::unique_ptr<Command> oslo::makeCalibrateCommand() {
  return std::make_unique<CalibrateCommand>();
}
