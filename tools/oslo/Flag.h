//===- Flag.h - A flag, and where its value goes ----------------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_FLAG_H
#define OSLO_TOOLS_OSLO_FLAG_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace oslo {

/// Stores a value, and gives what was wanted if it is no good.
using Store = std::function<llvm::StringRef(llvm::StringRef)>;

struct Flag {
  /// A `valueName` such as "a|b" lists all that is allowed, and an empty one
  /// makes a switch.
  llvm::StringRef name, valueName;
  Store store;
  /// Lines of at most 56 columns. If empty, the help leaves the flag out.
  llvm::StringRef help;
  /// Of a planned binary's flag, which the help lists with its group instead.
  bool isInAfterword = false;

  bool takesValue() const { return !valueName.empty(); }
};

using Flags = std::vector<Flag>;

/// Makes each of `flags` also add itself to `words`, as "--name=value", or as
/// "--name" if it is a switch.
void recordWords(llvm::MutableArrayRef<Flag> flags,
                 std::vector<std::string> &words);

// The place must outlive the result.
Store storeSwitch(bool &place);
Store storeText(std::string &place);
/// Of a flag that may be repeated.
Store storeEach(std::vector<std::string> &place);
Store storeJoined(std::string &place, char separator);
/// From 1 up.
Store storeSize(std::optional<int64_t> &place);
Store storePositive(std::optional<double> &place);

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_FLAG_H
