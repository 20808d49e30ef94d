//===- Parser.cpp - A reader of files, for the fuzzer ---------------------===//

#include "test/fuzz/Parser.h"

#include "runtime/Error.h"
#include "runtime/support/TemporaryFolder.h"

#include <algorithm>
#include <fstream>

namespace oslo::fuzz {

namespace fs = std::filesystem;

static std::vector<InputFile> splitFiles(std::string name,
                                         std::string_view input) {
  constexpr std::string_view kMark = "\n//--- ";
  std::vector<InputFile> files;
  for (size_t end = 0; end != std::string_view::npos;) {
    end = input.find(kMark);
    files.push_back({name, std::string(input.substr(0, end))});
    input.remove_prefix(std::min(end, input.size()));
    input.remove_prefix(std::min(kMark.size(), input.size()));
    name = input.substr(0, input.find('\n'));
    input.remove_prefix(std::min(name.size() + 1, input.size()));
  }
  return files;
}

std::string Parser::run(std::string_view input) const {
  static const runtime::TemporaryFolder folder;
  for (const fs::path &old : fs::directory_iterator(folder.path()))
    fs::remove(old);
  std::vector<InputFile> files = splitFiles(file, input);
  for (const InputFile &each : files)
    if (each.name.find('/') == std::string::npos)
      std::ofstream(folder.path() / each.name, std::ios::binary) << each.bytes;

  fs::path before = fs::current_path();
  fs::current_path(folder.path());
  std::string refusal;
  try {
    read(files);
  } catch (const runtime::Error &error) {
    refusal = error.what();
  }
  fs::current_path(before);
  return refusal;
}

} // namespace oslo::fuzz
