//===- LayoutPins.h - A plan's layout as pins -------------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_PROBLEM_LAYOUTPINS_H
#define OSLO_PASSES_PLAN_PROBLEM_LAYOUTPINS_H

#include "llvm/Support/JSON.h"

namespace oslo {

struct Layout;

/// The value of each pin that `layout` settles, as in a plan's `layout`.
llvm::json::Object recordLayout(const Layout &layout);

/// The sizes above 1, which leave no devices for other axes, and the shape of
/// `tp`, as in "dp=8,tp=2". Empty for one device.
std::string spellMeshPins(const llvm::json::Object &layout);

/// The pins that select `layout`, as in "dp=8,tp=2,sp=1,microbatch=1,zero=1",
/// without those that could have no other effect. The model and the cluster of
/// `plan`, where it has them, tell which those are.
std::string spellLayoutPins(const llvm::json::Object &layout,
                            const llvm::json::Object &plan);
/// Those of the plan's own layout.
std::string spellLayoutPins(const llvm::json::Object &plan);

/// The way out of a plan that cannot be used.
std::string advisePins(const llvm::json::Object &plan);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_PROBLEM_LAYOUTPINS_H
