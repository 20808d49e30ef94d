//===- ForwardOnly.h - Models that evaluate or predict ----------*- C++ -*-===//
//
// A forward-only model is either the module's own, which the planner then
// plans, or a *follower* of the model that trains, its *leader*. A follower
// lies in a nested module, and each of its calls runs where a call of the
// leader does, on the leader's parameters.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_DIALECTS_OSLO_FORWARDONLY_H
#define OSLO_DIALECTS_OSLO_FORWARDONLY_H

#include "mlir/IR/BuiltinOps.h"

#include "dialects/oslo/OsloAttrs.h"

namespace oslo {

class ModelOp;

/// On a model: why it can have no forward-only programs, and the way out.
inline constexpr llvm::StringLiteral kNoEvaluationAttr = "oslo.no_evaluation";

/// On a forward-only model: "evaluate" or "predict".
inline constexpr llvm::StringLiteral kEntryAttr = "oslo.entry";

/// On a segmented model that predicts: for each output, the attributes of its
/// `oslo.output`, and its `type`.
inline constexpr llvm::StringLiteral kOutputsAttr = "oslo.outputs";

/// On a segmented model that evaluates: the name of each mean.
inline constexpr llvm::StringLiteral kMeansAttr = "oslo.means";

/// On a call of a follower: the number of its leader's call.
inline constexpr llvm::StringLiteral kFollowsAttr = "oslo.follows";

/// On a function's result, an output: the [dim, start, extent] of the first of
/// the pieces that it is a stack of.
inline constexpr llvm::StringLiteral kPiecesAttr = "oslo.pieces";

/// On a follower's module, and then its program: for each stage, the bytes that
/// the budget leaves for the arena, and for the host pool.
inline constexpr llvm::StringLiteral kRoomAttr = "oslo.room";

EntryPoint getEntry(ModelOp model);

/// The modules of the followers of `module`'s model.
llvm::SmallVector<mlir::ModuleOp> getFollowers(mlir::ModuleOp module);

/// Records why `module` gives no program for `entry`, and the way out.
void setAbsence(mlir::ModuleOp module, EntryPoint entry,
                const llvm::Twine &why);
/// Empty if no reason was recorded.
llvm::StringRef getAbsence(mlir::ModuleOp module, EntryPoint entry);

/// Likewise, where a model that is planned for `entry` alone would not fail.
void blameTrainingPlan(mlir::ModuleOp module, EntryPoint entry,
                       const llvm::Twine &why);

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_FORWARDONLY_H
