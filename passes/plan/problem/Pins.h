//===- Pins.h - The choices that a user fixes -------------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_PROBLEM_PINS_H
#define OSLO_PASSES_PLAN_PROBLEM_PINS_H

#include "dialects/oslo/AxisOrder.h"

#include "llvm/Support/Error.h"

namespace oslo {

/// What is unset is left to the search.
struct Pins {
  std::optional<int64_t> dp, tp, pp, microbatch, zero, chunks;
  std::optional<int64_t> cp, ep, d, h, w, tpDepth;
  std::optional<TensorMode> tpMode;
  std::optional<ContextMode> cpMode;
  std::optional<AxisOrder> order;
  std::optional<bool> sp;
  std::optional<Schedule> schedule;
  /// Never `Priced`.
  std::optional<Remat> remat;
  /// The two halves of the pin `swap`: activations, and state.
  std::optional<bool> swap;
  std::optional<Offload> offload;
  std::optional<bool> unfusedAttention;
  /// Parameters or modules before which a part of the pipeline begins.
  std::vector<std::string> cuts;
  /// The pin `for`: another trainer that must be able to run the plan.
  std::string trainer;
};

struct SizePin {
  llvm::StringLiteral name;
  std::optional<int64_t> Pins::*size;
};

/// The pins that shape the mesh.
inline constexpr SizePin kSizePins[] = {
    {"dp", &Pins::dp}, {"tp", &Pins::tp}, {"pp", &Pins::pp},
    {"cp", &Pins::cp}, {"ep", &Pins::ep}, {"d", &Pins::d},
    {"h", &Pins::h},   {"w", &Pins::w},   {"tp_depth", &Pins::tpDepth}};

/// The value of the pin `swap` that means these two, or "auto".
llvm::StringRef spellSwap(bool swap, Offload offload);

/// Reads "tp=2,pp=4". Whether pins suit the model and the cluster is for the
/// planner to say.
llvm::Expected<Pins> parsePins(llvm::StringRef text);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_PROBLEM_PINS_H
