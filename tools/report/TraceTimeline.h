//===- TraceTimeline.h - A plan's timeline, named for a trace ---*- C++ -*-===//

#ifndef OSLO_TOOLS_REPORT_TRACETIMELINE_H
#define OSLO_TOOLS_REPORT_TRACETIMELINE_H

#include "passes/plan/text/JsonReader.h"

#include <array>

namespace oslo::report {

/// A stage's threads. A measured trace has the same.
inline constexpr std::array<llvm::StringLiteral, 5> kTraceThreads{
    "compute", "collectives", "transfers", "to host", "to device"};

/// See docs/schema/timeline.schema.json. Times are in nanoseconds.
struct TraceTimeline {
  struct Activity {
    std::string name, category;
    size_t thread = 0;
    llvm::json::Object args = {};
    /// Whether it is a task that takes a micro-batch from the one before it.
    bool isOnPath = false;
  };
  struct Slice {
    size_t activity = 0;
    double start = 0, end = 0;
    /// An earlier one of `bodies`.
    std::optional<size_t> body = std::nullopt;
    std::optional<int64_t> microbatch = std::nullopt;
  };
  /// Its slices are stretched from `length` to fit the slice that has it.
  struct Body {
    double length = 0;
    std::vector<Slice> parts, traffic;
  };

  /// Notes the first fault in `problem`, which is that of `plan`.
  static TraceTimeline read(const JsonReader &plan, std::string &problem);

  /// Of all stages, down to `depth` bodies below them.
  double countSlices(unsigned depth) const;

  std::vector<Activity> activities;
  std::vector<Body> bodies, stages;
};

} // namespace oslo::report

#endif // OSLO_TOOLS_REPORT_TRACETIMELINE_H
