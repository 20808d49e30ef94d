//===- Pins.h - The choices that a user fixes -------------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_PINS_H
#define OSLO_PASSES_PLAN_PINS_H

#include "dialects/oslo/OsloAttrs.h"

#include "llvm/Support/Error.h"

namespace oslo {

/// What is unset is left to the search.
struct Pins {
  std::optional<int64_t> dp, tp, pp, microbatch;
  std::optional<bool> sp;
  std::optional<Schedule> schedule;
  /// Never `Priced`.
  std::optional<Remat> remat;
  std::optional<bool> swap;
  std::optional<bool> unfusedAttention;
};

/// Reads "tp=2,pp=4". Whether pins suit the model and the cluster is for the
/// planner to say.
llvm::Expected<Pins> parsePins(llvm::StringRef text);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_PINS_H
