//===- StepLog.cpp - The record of a run, in log.jsonl --------------------===//

#include "runtime/log/StepLog.h"

#include "runtime/support/SavedText.h"

#include <array>
#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <fcntl.h>
#include <fstream>

namespace oslo::runtime {

/// An editor may have saved it with a byte order mark, or as UTF-16.
static const std::filesystem::path &recode(const std::filesystem::path &path) {
  if (std::error_code ignored; is_regular_file(path, ignored))
    if (MappedFile old(path); hasByteOrderMark(old.bytes()))
      writeFileAtomically(path, readText(path));
  return path;
}

StepLog::StepLog(const std::filesystem::path &path, int64_t stepsDone)
    : file(stepsDone > 0 ? recode(path) : path, O_WRONLY | O_CREAT) {
  constexpr size_t kLongLine = 4096;
  std::ifstream old(path);
  for (uint64_t end = 0; std::getline(old, line);) {
    end += line.size() + 1;
    size_t key = line.find("\"step\"");
    int64_t step = 0;
    // One damaged line must not cost the steps after it.
    if (key == std::string::npos || line.find('}') == std::string::npos ||
        std::sscanf(&line[key], "\"step\" : %" SCNd64, &step) != 1)
      continue;
    if (step > stepsDone)
      break;
    size = end;
  }
  // A log that was rewritten in another form is still someone's record.
  if (stepsDone > 0 && size == 0 && file.size() > 0)
    writeFileAtomically(path.string() + ".old", MappedFile(path).bytes());
  std::filesystem::resize_file(path, size);
  // The last line may have lacked it.
  if (size > 0)
    file.writeAt(size - 1, "\n");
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
