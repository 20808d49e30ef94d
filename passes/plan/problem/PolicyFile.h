//===- PolicyFile.h - Patterns and pins for each device ---------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_PROBLEM_POLICYFILE_H
#define OSLO_PASSES_PLAN_PROBLEM_POLICYFILE_H

#include "passes/memory/Policies.h"
#include "passes/plan/cluster/Cluster.h"

namespace oslo {

/// Adds the first entry of the file that is for `cluster`'s devices. Of its
/// pins, those are left out that `pins`, as in "tp=2,pp=4", sets already.
llvm::Error readPolicyFile(llvm::StringRef path, const Cluster &cluster,
                           Policies &policies, std::string &pins);

/// The lists "keep", "swap" and "recompute" of a policy file or a plan.
llvm::json::Value toJSON(const Policies &policies);
llvm::Expected<Policies> readPolicies(const llvm::json::Object &json);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_PROBLEM_POLICYFILE_H
