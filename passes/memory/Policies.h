//===- Policies.h - What a user wants of activations ------------*- C++ -*-===//

#ifndef OSLO_PASSES_MEMORY_POLICIES_H
#define OSLO_PASSES_MEMORY_POLICIES_H

#include "dialects/oslo/OsloOps.h"

#include "llvm/Support/Error.h"
#include "llvm/Support/Regex.h"

namespace oslo {

/// Where patterns of several match a name, the first of these wins.
inline constexpr std::array kPolicies{Policy::Keep, Policy::Swap,
                                      Policy::Recompute};

/// For each of `kPolicies`, regular expressions for whole names.
class Policies {
public:
  llvm::ArrayRef<std::string> getPatterns(Policy policy) const {
    return patterns[size_t(policy)];
  }
  void add(Policy policy, llvm::ArrayRef<std::string> more) {
    llvm::append_range(patterns[size_t(policy)], more);
  }
  bool empty() const {
    return llvm::all_of(patterns, [](auto &list) { return list.empty(); });
  }

  /// They travel as an attribute of the model.
  static Policies readFrom(ModelOp model);
  void attachTo(ModelOp model) const;

private:
  std::array<std::vector<std::string>, getMaxEnumValForPolicy() + 1> patterns;
};

/// A POSIX extended regular expression that must match all of a name.
llvm::Expected<llvm::Regex>
compilePattern(llvm::StringRef pattern,
               llvm::Regex::RegexFlags flags = llvm::Regex::NoFlags);

} // namespace oslo

#endif // OSLO_PASSES_MEMORY_POLICIES_H
