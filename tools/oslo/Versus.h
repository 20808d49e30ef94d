//===- Versus.h - The user's layouts beside the chosen one ------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_VERSUS_H
#define OSLO_TOOLS_OSLO_VERSUS_H

#include "tools/oslo/PlanFlags.h"

namespace oslo {

class Versus {
public:
  void addTo(Command &command);
  bool empty() const { return layouts.empty(); }

  /// Finds pins that are misspelt, before any search.
  llvm::Error check() const;

  /// `plan` with a `versus`, for which each layout is searched as `plan` was,
  /// but with its own pins. `shape` names the model in full.
  llvm::Expected<std::string> compare(llvm::StringRef plan,
                                      const ModelFlags &shape,
                                      PlanFlags planning) const;

private:
  std::vector<std::string> layouts;
};

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_VERSUS_H
