//===- Fates.h - How tensors reach the backward pass ------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_JSON_FATES_H
#define OSLO_PASSES_PLAN_JSON_FATES_H

#include "passes/memory/Remat.h"
#include "passes/plan/problem/Plan.h"

namespace oslo {

enum class Fate : uint8_t { Kept, Swapped, Recomputed, InPieces, Unneeded };
inline constexpr std::array kFateKeys{"kept", "swapped", "recomputed",
                                      "in_pieces", "unneeded"};

using Fates = llvm::DenseMap<mlir::Value, Fate>;

/// Of each activation of `remat`, in a call that runs `recomputed` again.
Fates findFates(const Problem &problem, const Plan &plan, size_t call,
                const RematProblem &remat, const OpSet &recomputed);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_JSON_FATES_H
