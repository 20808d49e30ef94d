//===- Outcome.h - Why a run ended ------------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_OUTCOME_H
#define OSLO_RUNTIME_TRAIN_OUTCOME_H

#include <cstdint>
#include <string>

namespace oslo::runtime {

struct Outcome {
  enum class Reason : uint8_t {
    Finished,
    EarlyStop,
    Callback,
    Signal,
    TimeLimit,
    Diverged
  };

  Reason reason;
  int64_t step;
  std::string message;

  /// Whether it was cut short from outside, and so writes no model yet.
  bool isInterrupted() const {
    return reason == Reason::Signal || reason == Reason::TimeLimit;
  }
  /// Whether it ends with a checkpoint, whatever its flags.
  bool isResumable() const {
    return isInterrupted() || reason == Reason::Callback;
  }
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_OUTCOME_H
