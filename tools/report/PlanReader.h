//===- PlanReader.h - Checked reading of plan JSON --------------*- C++ -*-===//

#ifndef OSLO_TOOLS_REPORT_PLANREADER_H
#define OSLO_TOOLS_REPORT_PLANREADER_H

#include "llvm/Support/JSON.h"

namespace oslo::report {

/// A place in a plan. Reading what is absent, or of another type, gives an
/// empty value and notes the first such problem in a string that all places
/// share.
class PlanReader {
public:
  PlanReader(const llvm::json::Value &root, std::string &problem)
      : PlanReader(&root, "plan", problem) {}

  PlanReader operator[](llvm::StringRef key) const;
  bool exists() const { return value && !value->getAsNull(); }

  /// Finite, and not negative.
  double number() const;
  int64_t integer() const;
  bool flag() const;
  std::string text() const;
  /// An absent list is empty.
  std::vector<PlanReader> items() const;

private:
  PlanReader(const llvm::json::Value *value, std::string path,
             std::string &problem)
      : value(value), path(std::move(path)), problem(&problem) {}

  template <typename T>
  T expect(std::optional<T> found, const char *what) const;

  const llvm::json::Value *value;
  std::string path;
  std::string *problem;
};

} // namespace oslo::report

#endif // OSLO_TOOLS_REPORT_PLANREADER_H
