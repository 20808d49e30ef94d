//===- StepLog.cpp - The record of a run, in log.jsonl --------------------===//

#include "runtime/train/StepLog.h"

#include <array>
#include <cinttypes>
#include <cstdio>
#include <fcntl.h>
#include <fstream>

namespace oslo::runtime {

StepLog::StepLog(const std::filesystem::path &path, int64_t stepsDone)
    : file(path, O_WRONLY | O_CREAT) {
  std::ifstream old(path);
  // A line that reaches the end of the file has no newline: it was cut off.
  while (std::getline(old, line) && !old.eof()) {
    int64_t step = 0;
    if (std::sscanf(line.c_str(), "{\"step\": %" SCNd64, &step) != 1 ||
        step > stepsDone)
      break;
    size += line.size() + 1;
  }
  std::filesystem::resize_file(path, size);
}

void StepLog::append(const StepRecord &record) {
  line.clear();
  auto print = [&](const char *format, auto... values) {
    std::array<char, 256> text;
    std::snprintf(text.data(), text.size(), format, values...);
    line += text.data();
  };
  // JSON has no infinity.
  auto printNumber = [&](std::string_view key, double value) {
    line.append(", \"").append(key).append("\": ");
    if (std::isfinite(value))
      print("%.9g", value);
    else
      line += "null";
  };
  print("{\"step\": %" PRId64 ", \"loss\": %.9g", record.step, record.loss);
  printNumber("grad_norm", record.gradNorm);
  for (const Statistic &statistic : record.statistics)
    printNumber(statistic.key, statistic.value);
  print(", \"lr\": %.9g, \"step_s\": %.6g", record.learningRate,
        record.seconds);
  if (const LossScaling &scaling = record.scaling; scaling.scale)
    print(", \"loss_scale\": %.9g, \"good_steps\": %" PRId64
          ", \"skipped_steps\": %" PRId64,
          *scaling.scale, scaling.goodSteps, scaling.skippedSteps);
  print(", \"peak_bytes\": %" PRIu64 ", \"host_bytes\": %" PRIu64 "}\n",
        record.peakBytes, record.hostBytes);
  file.writeAt(size, line);
  size += line.size();
}

} // namespace oslo::runtime
