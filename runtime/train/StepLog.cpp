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
  for (std::string line; std::getline(old, line) && !old.eof();) {
    int64_t step = 0;
    if (std::sscanf(line.c_str(), "{\"step\": %" SCNd64, &step) != 1 ||
        step > stepsDone)
      break;
    size += line.size() + 1;
  }
  std::filesystem::resize_file(path, size);
}

void StepLog::append(const StepRecord &record) {
  std::array<char, 256> line;
  size_t length = std::snprintf(
      line.data(), line.size(),
      "{\"step\": %" PRId64 ", \"loss\": %.9g, \"grad_norm\": %.9g, "
      "\"lr\": %.9g, \"step_s\": %.6g, \"peak_bytes\": %" PRIu64 "}\n",
      record.step, record.loss, record.gradNorm, record.learningRate,
      record.seconds, record.peakBytes);
  file.writeAt(size, {line.data(), length});
  size += length;
}

} // namespace oslo::runtime
