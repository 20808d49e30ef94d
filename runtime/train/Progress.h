//===- Progress.h - What the user sees while training -----------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_PROGRESS_H
#define OSLO_RUNTIME_TRAIN_PROGRESS_H

#include "runtime/train/StepLog.h"

#include <chrono>
#include <cstdio>

namespace oslo::runtime {

/// A bar on a terminal, and a line for each step elsewhere.
class Progress {
public:
  /// `columns` is the terminal's width, or 0 if `stream` is no terminal.
  Progress(std::FILE *stream, int columns, int64_t totalSteps)
      : stream(stream), columns(columns), totalSteps(totalSteps) {}

  /// Allocates nothing.
  void show(const StepRecord &record);

private:
  void drawBar(const StepRecord &record);

  std::FILE *stream;
  int columns;
  int64_t totalSteps;
  int64_t stepsTimed = 0;
  double secondsTimed = 0;
  std::chrono::steady_clock::time_point nextDraw;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_PROGRESS_H
