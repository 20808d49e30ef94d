//===- StepRecord.cpp - What is known of a step ---------------------------===//

#include "runtime/log/StepRecord.h"

#include "runtime/program/Program.h"

#include <nlohmann/json.hpp>

namespace oslo::runtime {

SampleWork SampleWork::of(const program::Program &program) {
  using Json = nlohmann::json;
  auto file = program.files.find("plan.json");
  if (file == program.files.end())
    return {};
  Json plan =
      Json::parse(file->second, /*cb=*/nullptr, /*allow_exceptions=*/false);
  auto number = [&](const char *path) {
    return plan.is_object() ? plan.value(Json::json_pointer(path), 0.0) : 0;
  };
  double batch = number("/model/batch");
  if (batch == 0)
    return {};
  return {number("/model/tokens") / batch,
          number("/mfu") * number("/step_seconds") / batch};
}

void listFields(const StepRecord &record, const SampleWork &work, double time,
                std::vector<Field> &fields) {
  constexpr int kMeasured = 6, kFloat = 9, kToMilliseconds = 13, kWhole = 17;
  fields.clear();
  auto add = [&](std::string_view key, auto value, int digits) {
    fields.push_back({key, static_cast<double>(value), digits});
  };
  add("step", record.step, kWhole);
  add("loss", record.loss, kFloat);
  add("grad_norm", record.gradNorm, kFloat);
  for (std::span<const Statistic> group :
       {record.statistics, record.validation})
    for (const Statistic &statistic : group)
      add(statistic.key, statistic.value, kFloat);
  add("lr", record.learningRate, kFloat);
  add("step_s", record.seconds, kMeasured);
  if (record.lossScale) {
    add("loss_scale", *record.lossScale, kFloat);
    add("good_steps", record.goodSteps, kWhole);
    add("skipped_steps", record.skippedSteps, kWhole);
  }
  add("epoch", record.epoch + 1, kWhole);
  add("time", time, kToMilliseconds);
  double pace = static_cast<double>(record.samples) / record.seconds;
  add("samples_per_s", pace, kMeasured);
  if (work.tokens > 0)
    add("tokens_per_s", pace * work.tokens, kMeasured);
  if (work.idealSeconds > 0)
    add("mfu", pace * work.idealSeconds, kMeasured);
  add("data_stall_s", record.dataStall, kMeasured);
  add("swap_stall_s", record.swapStall, kMeasured);
  add("save_stall_s", record.saveStall, kMeasured);
  add("swapped_bytes", record.swappedBytes, kWhole);
  add("peak_bytes", record.peakBytes, kWhole);
  add("host_bytes", record.hostBytes, kWhole);
}

} // namespace oslo::runtime
