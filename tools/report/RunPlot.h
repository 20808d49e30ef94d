//===- RunPlot.h - A curve in characters ------------------------*- C++ -*-===//

#ifndef OSLO_TOOLS_REPORT_RUNPLOT_H
#define OSLO_TOOLS_REPORT_RUNPLOT_H

#include <cstdint>
#include <span>
#include <string>

namespace oslo::report {

/// The extremes of the steps around `step`.
struct PlotPoint {
  double step, low, high;
};

/// "5.549", "1.200e-05".
std::string formatValue(double value);

/// Braille dots over an axis of steps, on `rows` lines and one more. A column
/// spans all that its steps reach, so no spike is lost. The scale is
/// logarithmic where a linear one would flatten most of the curve.
std::string drawPlot(std::span<const PlotPoint> points, int rows,
                     std::string (*format)(double));

} // namespace oslo::report

#endif // OSLO_TOOLS_REPORT_RUNPLOT_H
