//===- CorpusTest.cpp - The fuzzer's seeds and findings -------------------===//
//
// An input in corpus/PARSER must be read, unless refusals.txt there has a line
// "NAME: WORDS". It must then be refused with those words.
//
//===----------------------------------------------------------------------===//

#include "runtime/support/File.h"
#include "test/fuzz/Parser.h"

#include <fstream>
#include <gmock/gmock.h>
#include <map>

namespace oslo::fuzz {
namespace {

namespace fs = std::filesystem;

std::map<std::string, std::string> readRefusals(const fs::path &path) {
  std::map<std::string, std::string> refusals;
  std::ifstream lines(path);
  for (std::string name, words;
       std::getline(lines, name, ':') && std::getline(lines >> std::ws, words);)
    refusals[name] = words;
  return refusals;
}

TEST(Corpus, IsReadOrRefusedWithTheCause) {
  for (const Parser &parser : getParsers()) {
    fs::path folder = fs::path(OSLO_CORPUS) / parser.name;
    auto refusals = readRefusals(folder / "refusals.txt");
    for (const fs::path &path : fs::directory_iterator(folder)) {
      if (path.filename() == "refusals.txt")
        continue;
      std::string refusal = parser.run(runtime::MappedFile(path).bytes());
      if (auto wanted = refusals.extract(path.filename()))
        EXPECT_THAT(refusal, testing::HasSubstr(wanted.mapped())) << path;
      else
        EXPECT_EQ(refusal, "") << path;
    }
    EXPECT_THAT(refusals, testing::IsEmpty()) << "no such inputs in " << folder;
  }
}

} // namespace
} // namespace oslo::fuzz
