//===- Advice.h - The nearest changes that make a plan fit ------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_SEARCH_ADVICE_H
#define OSLO_PASSES_PLAN_SEARCH_ADVICE_H

#include "passes/plan/search/Search.h"

namespace oslo {

/// The budgets of `outcome`'s shortfall, as flags.
std::vector<std::string> adviseBudgets(const Cluster &cluster,
                                       const Outcome &outcome);

/// Other changes to the request. Each has been planned alone, and fits.
std::vector<std::string> adviseChanges(const Problem &problem,
                                       const Outcome &outcome);

/// The least offloading with which the request's trainer has a plan that fits,
/// or else the most that its pins allow. It is a last resort, since such a
/// trainer updates on the host, whose time is not predicted.
Offload findLeastOffload(mlir::ModuleOp step, Request request);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_SEARCH_ADVICE_H
