//===- Progress.h - What the user sees while training -----------*- C++ -*-===//

#ifndef OSLO_RUNTIME_LOG_PROGRESS_H
#define OSLO_RUNTIME_LOG_PROGRESS_H

#include "runtime/log/StepRecord.h"

#include <cstdio>

namespace oslo::runtime {

/// A bar on a terminal, and a line now and then elsewhere. A validation and a
/// skipped step always get a line.
class Progress {
public:
  struct Setup {
    std::FILE *stream;
    /// The terminal's width, or 0 if `stream` is no terminal.
    int columns;
    std::optional<int64_t> totalSteps;
    /// Steps from line to line; if absent, they grow ever rarer.
    std::optional<int64_t> lineEvery = std::nullopt;
    SampleWork work = {};
  };

  explicit Progress(const Setup &setup) : setup(setup) {}

  /// `now` is in seconds on a steady clock. Allocates nothing.
  void show(const StepRecord &record, double now);
  /// Shows the last step, if that is still due, and ends the bar's line.
  void finish();

private:
  class Text;

  void notePace(const StepRecord &record, double now);
  bool isLineDue(const StepRecord &record, double now) const;
  void addPace(Text &text) const;
  void printLine(double now);
  void drawBar();

  Setup setup;
  StepRecord last;
  int64_t stepsSeen = 0, stepOfLine = 0;
  double timeOfFirst = 0, timeOfLast = 0, timeOfLine = 0, timeOfBar = 0;
  /// Sums in which earlier steps fade.
  double recentSamples = 0, recentSeconds = 0;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LOG_PROGRESS_H
