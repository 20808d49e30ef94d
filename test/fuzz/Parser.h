//===- Parser.h - A reader of files, for the fuzzer -------------*- C++ -*-===//

#ifndef OSLO_TEST_FUZZ_PARSER_H
#define OSLO_TEST_FUZZ_PARSER_H

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace oslo::fuzz {

struct InputFile {
  std::string name, bytes;
};

struct Parser {
  /// Also its folder in test/fuzz/corpus.
  std::string_view name;
  /// What an input's first file is called.
  const char *file;
  /// Throws `runtime::Error` to refuse them. All else that it may do, but to
  /// return, is a fault.
  void (*read)(std::span<const InputFile> files);

  /// Gives the refusal, or an empty text. In `input`, a line `//--- NAME`
  /// starts a further file. All lie in the working folder while they are read.
  std::string run(std::string_view input) const;
};

/// Those of the runtime or of the compiler, whichever is linked.
std::span<const Parser> getParsers();

} // namespace oslo::fuzz

#endif // OSLO_TEST_FUZZ_PARSER_H
