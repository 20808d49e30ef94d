//===- StepLog.cpp - The record of a run, in log.jsonl --------------------===//

#include "runtime/log/StepLog.h"

#include <array>
#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <fcntl.h>
#include <fstream>

namespace oslo::runtime {

StepLog::StepLog(const std::filesystem::path &path, int64_t stepsDone)
    : file(path, O_WRONLY | O_CREAT) {
  constexpr size_t kLongLine = 4096;
  std::ifstream old(path);
  // A line that reaches the end of the file has no newline: it was cut off.
  for (uint64_t end = 0; std::getline(old, line) && !old.eof();) {
    end += line.size() + 1;
    int64_t step = 0;
    // One damaged line must not cost the steps after it.
    if (std::sscanf(line.c_str(), "{\"step\": %" SCNd64, &step) != 1 ||
        line.find('}') == std::string::npos)
      continue;
    if (step > stepsDone)
      break;
    size = end;
  }
  std::filesystem::resize_file(path, size);
  line.reserve(kLongLine);
}

std::string_view StepLog::append(std::span<const Field> fields) {
  line.clear();
  for (const auto &[key, value, digits] : fields) {
    line.append(line.empty() ? "{\"" : ", \"").append(key).append("\": ");
    std::array<char, 32> text;
    // JSON has no infinity.
    if (std::isfinite(value))
      line.append(text.data(), std::to_chars(text.begin(), text.end(), value,
                                             std::chars_format::general, digits)
                                   .ptr);
    else
      line += "null";
  }
  line += "}\n";
  file.writeAt(size, line);
  size += line.size();
  return line;
}

} // namespace oslo::runtime
