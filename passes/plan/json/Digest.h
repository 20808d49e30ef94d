//===- Digest.h - Whether a plan's choices were edited ----------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_JSON_DIGEST_H
#define OSLO_PASSES_PLAN_JSON_DIGEST_H

#include "llvm/Support/JSON.h"

namespace oslo {

/// A hash of the choices that the plan's figures follow from. Names, notes and
/// the way that the file spells its JSON do not change it.
std::string digestChoices(const llvm::json::Object &plan);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_JSON_DIGEST_H
