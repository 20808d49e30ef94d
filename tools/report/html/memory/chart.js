// One stage's memory over the step, in full.

/**
 * Beside the plot, each at the height that its band has at `sample`, or as near as there is room.
 */
function drawBandLabels(curve, bands, sample, x, y) {
  const lineHeight = 15;
  let below = 0;
  const heights = bands.map(({key}) => {
    const bytes = bytesAt(curve, key, sample);
    below += bytes;
    return y(below - bytes / 2) + 4;
  });
  for (let index = 0, floor = y(0); index < heights.length; floor = heights[index++] - lineHeight)
    heights[index] = Math.min(heights[index], floor);
  for (let index = heights.length - 1, roof = 12; index >= 0; roof = heights[index--] + lineHeight)
    heights[index] = Math.max(heights[index], roof);
  const left = x.range[1] + 12;
  return bands.map(
    ({key, label}, index) => svg(
      "g",
      svg("rect", {x: left, y: heights[index] - 8.5, width: 9, height: 9, rx: 2, fill: color(key)}),
      svg("text", {x: left + 15, y: heights[index]}, label),
      markFigure(
        svg("text", {x: left + 196, y: heights[index], "text-anchor": "end"}),
        ...locate(curve, key, sample), "bytes"),
      ),
  );
}

/** Its label is at the end that is farther from `avoided`. */
function drawBudget(plan, key, avoided, x, y) {
  const height = y(plan[key]);
  const [left, right] = x.range;
  const place = avoided > (left + right) / 2 ? {x: left + 4} : {x: right - 4, "text-anchor": "end"};
  return [
    svg("line.halo", {x1: left, x2: right, y1: height, y2: height}),
    svg("line.budget-line", {x1: left, x2: right, y1: height, y2: height}),
    svg(
      "text.budget-label.haloed", {...place, y: height - 6}, "budget ",
      markFigure(svg("tspan"), plan, key, "bytes")),
  ];
}

/** `size` is the content of its label. */
function drawPeakMark(size, cx, cy, x) {
  const middle = Math.min(Math.max(cx, x.range[0] + 44), x.range[1] - 44);
  return svg(
    "g.peak",
    svg("circle", {cx, cy, r: 4}),
    svg("text.haloed", {x: middle, y: cy - 9, "text-anchor": "middle"}, "peak ", size),
  );
}

/** Its `sample` and its `seconds`. The host's need not be the device's. */
function findPeak(curve, isHost) {
  if (!isHost) return curve.peak;
  const sizes = [curve.bytes.host].flat();
  const sample = sizes.indexOf(Math.max(...sizes));
  return {sample, seconds: curve.seconds[sample]};
}

function describeSample(curve, bands, sample, title) {
  const rows = bands.toReversed().map(
    ({key, label}) => [[swatch(key), label], figure(...locate(curve, key, sample), "bytes")]);
  const total = ["in all", el("b.total", formatBytes(totalAt(curve, bands, sample)))];
  const start = curve.seconds[sample] > 0 ? figure(curve.seconds, sample, "seconds") : "the start";
  return tooltipCard([title, ", from ", start], [bands.length > 1 && total, ...rows]);
}

/** Lets the pointer, a finger and the arrow keys read the samples of `chart`. */
function addCursor(chart, curve, peak, x, y, describe) {
  const line = svg("line.cursor", {y1: y.range[0], y2: y.range[1], visibility: "hidden"});
  chart.append(line);
  let current = peak.sample;
  const moveTo = (sample, position = x(curve.seconds[sample])) => {
    current = sample;
    for (const end of ["x1", "x2"]) line.setAttribute(end, position);
    line.removeAttribute("visibility");
    return describe(sample);
  };
  tooltip(chart, (event) => {
    if (event.type === "focus") return moveTo(current);
    const position = event.clientX - chart.getBoundingClientRect().left;
    line.setAttribute("visibility", "hidden");
    if (position < x.range[0] || position > x.range[1]) return null;
    // The peak may be narrower than a pixel.
    if (Math.abs(position - x(peak.seconds)) < 4) return moveTo(peak.sample, x(peak.seconds));
    return moveTo(curve.seconds.findLastIndex((start) => start <= x.invert(position)), position);
  });
  chart.addEventListener("keydown", (event) => {
    const last = curve.seconds.length - 1;
    const stride = event.shiftKey ? 20 : 1;
    const next = {ArrowLeft: current - stride, ArrowRight: current + stride, Home: 0, End: last};
    if (!(event.key in next)) return;
    event.preventDefault();
    const content = moveTo(Math.min(Math.max(next[event.key], 0), last));
    const box = chart.getBoundingClientRect();
    showTooltip(content, box.left + x(curve.seconds[current]), box.top + y.range[1]);
  });
  for (const type of ["pointerleave", "blur"])
    chart.addEventListener(
      type, (event) => event.pointerType === "touch" || line.setAttribute("visibility", "hidden"));
  return chart;
}

function drawChart(plan, index, {used, bands, ceiling, hasBudget, hidesReserve, isHost}, width) {
  const curve = plan.detail.memory.stages[index];
  const [peakKey, budgetKey] =
    isHost ? ["host_bytes", "host_budget_bytes"] : ["peak_bytes", "budget_bytes"];
  const peak = findPeak(curve, isHost);
  const hasLabels = width >= 760;
  const height = isHost ? 120 : hasLabels ? 330 : 240;
  const x = linearScale([0, plan.step_seconds], [66, width - (hasLabels ? 210 : 14)]);
  const y = linearScale([0, ceiling], [height - 24, 24]);
  const title = `Stage ${index}${isHost ? "'s host" : ""}`;
  const drawn = totalAt(curve, bands, peak.sample);
  const size = hidesReserve ? `${formatBytes(drawn)} + reserve`
                            : markFigure(svg("tspan"), plan.stages[index], peakKey, "bytes");
  const chart = svg(
    isHost ? "svg.chart.host" : "svg.chart.device",
    {width, height, role: "img", "aria-label": `${title}: memory over a step`},
    drawAxes(
      x, y, secondTicks(0, plan.step_seconds, (x.range[1] - x.range[0]) / 110),
      byteTicks(0, ceiling, height / 65)),
    drawBands(curve, bands, x, y),
    hasLabels && drawBandLabels(curve, bands, peak.sample, x, y),
    hasLabels &&
      svg("text.caption", {x: width - 2, y: height - 7, "text-anchor": "end"}, "at the peak"),
    hasBudget && drawBudget(plan, budgetKey, x(peak.seconds), x, y),
    drawPeakMark(size, x(peak.seconds), y(drawn), x),
  );
  const name = (sample) => (sample === peak.sample ? `${title} at its peak` : title);
  return [
    addCursor(
      chart, curve, peak, x, y, (sample) => describeSample(curve, used, sample, name(sample))),
    !hasLabels && legend(bands.toReversed()),
    hidesReserve &&
      el(
        "p.note", "Not drawn: a reserve of ", figure(curve.bytes, "reserve", "bytes"),
        ` for ${nameReserve(plan)}.`),
  ];
}
