//===- RunPlot.cpp - A curve in characters --------------------------------===//

#include "tools/report/RunPlot.h"

#include "tools/report/Format.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <algorithm>
#include <cmath>

using namespace llvm;

namespace oslo::report {
namespace {

constexpr int kPlotColumns = 64;
/// The dots of a Braille cell.
constexpr int kAcross = 2, kDown = 4;

class DotGrid {
public:
  explicit DotGrid(int rows) : cells(rows, std::string(kPlotColumns, 0)) {}

  /// From one height to another, both included; 0 is the top.
  void drawColumn(int x, double from, double to) {
    constexpr std::array<std::array<int, kDown>, kAcross> kBits{
        {{0, 1, 2, 6}, {3, 4, 5, 7}}};
    for (long y = std::lround(std::min(from, to));
         y <= std::lround(std::max(from, to)); ++y)
      cells[y / kDown][x / kAcross] |= char(1 << kBits[x % kAcross][y % kDown]);
  }

  std::string getRow(int row) const {
    std::string text;
    for (unsigned char dots : StringRef(cells[row]).rtrim('\0'))
      text += dots ? std::string{'\xE2', char(0xA0 | dots >> 6),
                                 char(0x80 | (dots & 0x3F))}
                   : " ";
    return text;
  }

private:
  std::vector<std::string> cells;
};

/// Of the way from `from` to `to`. Halves keep the differences finite.
double findShare(double value, double from, double to) {
  double span = to / 2 - from / 2;
  return span == 0 ? 0.5 : std::clamp((value / 2 - from / 2) / span, 0.0, 1.0);
}

} // namespace

std::string formatValue(double value) {
  std::string text;
  raw_string_ostream(text) << format("%#.4g", value);
  return StringRef(text).rtrim('.').str();
}

std::string drawPlot(std::span<const PlotPoint> points, int rows,
                     std::string (*format)(double)) {
  constexpr double kLogarithmicRange = 20;
  double low = std::ranges::min(points, {}, &PlotPoint::low).low;
  double high = std::ranges::max(points, {}, &PlotPoint::high).high;
  bool isLogarithmic = low > 0 && high > kLogarithmicRange * low;
  auto warp = [&](double value) {
    return isLogarithmic ? std::log(std::max(value, low)) : value;
  };
  auto getY = [&](double value) {
    return findShare(warp(value), warp(high), warp(low)) * (rows * kDown - 1);
  };
  auto getX = [&](const PlotPoint &point) {
    return int(std::lround(
        findShare(point.step, points.front().step, points.back().step) *
        (kPlotColumns * kAcross - 1)));
  };

  DotGrid grid(rows);
  for (size_t i = 0; i < points.size(); ++i) {
    const PlotPoint &point = points[i], &last = points[i ? i - 1 : 0];
    grid.drawColumn(getX(point), getY(point.low), getY(point.high));
    // Joins the nearest ends of the two.
    double from =
        std::clamp(getY(point.low), std::min(getY(last.high), getY(last.low)),
                   getY(last.low));
    double to = std::clamp(from, std::min(getY(point.high), getY(point.low)),
                           getY(point.low));
    int left = std::min(getX(last), getX(point)),
        width = getX(point) - left + 1;
    for (int x = 0; x < width; ++x)
      grid.drawColumn(left + x, std::lerp(from, to, double(x) / width),
                      std::lerp(from, to, double(x + 1) / width));
  }

  std::vector<Row> lines;
  for (int row = 0; row < rows; ++row) {
    std::string label = row == 0          ? format(high)
                        : row == rows - 1 ? format(low)
                                          : "";
    if (label.empty() && isLogarithmic && row == rows / 2)
      label = "log";
    lines.push_back({paint(Style::Dim, label),
                     paint(Style::Dim, row % (rows - 1) ? "│" : "┤") +
                         paint(Style::Blue, grid.getRow(row))});
  }
  std::string first = formatv("step {0:N}", int64_t(points.front().step));
  std::string last = formatv("{0:N}", int64_t(points.back().step));
  lines.push_back(
      {"",
       paint(Style::Dim,
             " " + first +
                 std::string(kPlotColumns - first.size() - last.size(), ' ') +
                 last)});
  return drawTable(lines, "rl");
}

} // namespace oslo::report
