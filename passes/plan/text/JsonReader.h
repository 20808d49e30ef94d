//===- JsonReader.h - Checked reading of plan JSON --------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_TEXT_JSONREADER_H
#define OSLO_PASSES_PLAN_TEXT_JSONREADER_H

#include "llvm/Support/JSON.h"

namespace oslo {

inline constexpr int64_t kPlanVersion = 1;

/// A place in a plan. Reading what is absent, or of another type, gives an
/// empty value and notes the first such problem in a string that all places
/// share.
class JsonReader {
public:
  JsonReader(const llvm::json::Value &root, std::string &problem)
      : JsonReader(&root, "plan", problem) {}

  JsonReader operator[](llvm::StringRef key) const;
  bool exists() const { return value && !value->getAsNull(); }

  /// Finite, and not negative. With `usual`, a value may be absent.
  double number() const;
  int64_t integer(std::optional<int64_t> usual = std::nullopt) const;
  bool flag(std::optional<bool> usual = std::nullopt) const;
  std::string text() const;
  /// An absent list is empty.
  std::vector<JsonReader> items() const;

  /// The case of an enum that `symbolize` finds for a string.
  template <typename Enum>
  Enum name(std::optional<Enum> (*symbolize)(llvm::StringRef)) const {
    std::optional<Enum> found = symbolize(text());
    if (!found)
      complain("a known name");
    return found.value_or(Enum());
  }

private:
  JsonReader(const llvm::json::Value *value, std::string path,
             std::string &problem)
      : value(value), path(std::move(path)), problem(&problem) {}

  void complain(const char *wanted) const;
  template <typename T>
  T expect(std::optional<T> found, const char *wanted) const;

  const llvm::json::Value *value;
  std::string path;
  std::string *problem;
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_TEXT_JSONREADER_H
