//===- Together.h - Failing on all ranks, with one message ------*- C++ -*-===//

#ifndef OSLO_RUNTIME_EXECUTE_TOGETHER_H
#define OSLO_RUNTIME_EXECUTE_TOGETHER_H

#include "runtime/execute/Rank.h"

#include <functional>

namespace oslo::runtime {

/// The text of the first rank whose `own` is not empty. Every rank calls it.
std::string shareFirst(const Rank &rank, const std::string &own);

/// What `work` throws, or an empty text.
std::string catchFailure(const std::function<void()> &work);

/// Returns once `work`, which must not communicate, has run on every rank. If
/// it throws on any, all throw the first one's message.
void runTogether(const Rank &rank, const std::function<void()> &work);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_EXECUTE_TOGETHER_H
