//===- Progress.cpp - What the user sees while training -------------------===//

#include "runtime/log/Progress.h"

#include "runtime/launch/Terminal.h"

#include <algorithm>
#include <array>
#include <cinttypes>

namespace oslo::runtime {

class Progress::Text {
public:
  void add(const char *format, auto... values) {
    size_t room = buffer.size() - length;
    length += std::min<size_t>(
        room - 1, std::snprintf(&buffer[length], room, format, values...));
  }
  const char *data() const { return buffer.data(); }
  int size() const { return static_cast<int>(length); }

  void addStep(int64_t step, std::optional<int64_t> total) {
    add("%" PRId64, step);
    if (total)
      add("/%" PRId64, *total);
  }

  /// "512", "12.3k"
  void addLarge(double number) {
    const char *suffix = " kMGT";
    for (; number >= 999.5 && suffix[1]; ++suffix)
      number /= 1000;
    add(*suffix == ' ' ? "%.3g" : "%.3g%c", number, *suffix);
  }

  /// "0:01:05", "27d 3h"
  void addDuration(double duration) {
    auto seconds = static_cast<int64_t>(std::min(duration + 0.5, 1e15));
    int64_t hours = seconds / 3600;
    if (hours >= 48)
      add("%" PRId64 "d %" PRId64 "h", hours / 24, hours % 24);
    else
      add("%" PRId64 ":%02" PRId64 ":%02" PRId64, hours, seconds / 60 % 60,
          seconds % 60);
  }

private:
  std::array<char, 512> buffer{};
  size_t length = 0;
};

void Progress::show(const StepRecord &record, double now) {
  constexpr double kSecondsPerDraw = 0.1;
  notePace(record, now);
  bool hasLine = isLineDue(record, now);
  if (hasLine)
    printLine(now);
  if (setup.columns > 0 &&
      (hasLine || stepsSeen == 1 || now >= timeOfBar + kSecondsPerDraw)) {
    timeOfBar = now;
    drawBar();
  }
  last.statistics = last.validation = {};
  std::fflush(setup.stream);
}

void Progress::finish() {
  if (stepsSeen > 0 && setup.columns > 0) {
    drawBar();
    std::fputc('\n', setup.stream);
  } else if (stepsSeen > 0 && stepOfLine != last.step) {
    printLine(timeOfLast);
  }
  stepsSeen = 0;
  std::fflush(setup.stream);
}

void Progress::notePace(const StepRecord &record, double now) {
  constexpr double kFading = 0.9;
  if (++stepsSeen == 1)
    timeOfFirst = now;
  // The first step touches pages and loads code, so the second replaces it.
  double kept = stepsSeen > 2 ? kFading : 0;
  recentSamples = recentSamples * kept + static_cast<double>(record.samples);
  recentSeconds = recentSeconds * kept + record.seconds;
  last = record;
  timeOfLast = now;
}

/// 1, 2, 5, 10, 20 and so on.
static bool isRound(int64_t count) {
  while (count % 10 == 0)
    count /= 10;
  return count == 1 || count == 2 || count == 5;
}

bool Progress::isLineDue(const StepRecord &record, double now) const {
  constexpr double kSecondsPerLine = 30;
  if (!record.validation.empty() || record.isSkipped())
    return true;
  if (setup.lineEvery)
    return record.step % *setup.lineEvery == 0;
  return setup.columns == 0 &&
         (isRound(stepsSeen) || now >= timeOfLine + kSecondsPerLine);
}

void Progress::addPace(Text &text) const {
  const auto &[tokens, idealSeconds] = setup.work;
  double pace = recentSamples / recentSeconds;
  text.add("%s", "  ");
  text.addLarge(tokens > 0 ? pace * tokens : pace);
  text.add(" %s/s", tokens > 0 ? "tokens" : "samples");
  if (idealSeconds > 0)
    text.add("  %.1f%% MFU", 100 * pace * idealSeconds);
  if (!setup.totalSteps)
    return;
  // By the clock, since validations and saves take their time too.
  double perStep = stepsSeen > 1 ? (timeOfLast - timeOfFirst) /
                                       static_cast<double>(stepsSeen - 1)
                                 : last.seconds;
  text.add("%s", "  ");
  text.addDuration(perStep *
                   static_cast<double>(*setup.totalSteps - last.step));
  text.add("%s", " left");
}

void Progress::printLine(double now) {
  timeOfLine = now;
  stepOfLine = last.step;
  Text text;
  text.add("%sstep ", setup.columns > 0 ? kEraseLine : "");
  text.addStep(last.step, setup.totalSteps);
  text.add("  loss %.4f", last.loss);
  for (const auto &[key, value] : last.validation)
    text.add("  %.*s %.5g", static_cast<int>(key.size()), key.data(), value);
  if (last.isSkipped()) {
    text.add("  skipped: overflow at loss scale %g",
             last.lossScale.value_or(1));
  } else if (last.validation.empty() || setup.columns == 0) {
    text.add("  grad norm %.3g  lr %.3g", last.gradNorm, last.learningRate);
    addPace(text);
  }
  std::fprintf(setup.stream, "%s\n", text.data());
}

void Progress::drawBar() {
  constexpr int kMostCells = 30;
  Text text;
  text.add("%s", " ");
  text.addStep(last.step, setup.totalSteps);
  text.add("  loss %.4f", last.loss);
  addPace(text);

  // A line that filled the last column would wrap, and could not be redrawn.
  int width = setup.columns - 1;
  std::fputs(kEraseLine, setup.stream);
  if (setup.totalSteps)
    for (int cell = 0, cells = std::clamp(width - text.size(), 0, kMostCells);
         cell < cells; ++cell)
      std::fputs(cell < cells * last.step / *setup.totalSteps ? "█" : "░",
                 setup.stream);
  std::fprintf(setup.stream, "%.*s", width, text.data());
}

} // namespace oslo::runtime
