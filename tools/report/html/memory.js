// Memory over the step, for each stage, and what is live at its peak.

/** From the bottom. What never changes lies lowest, so that the changes stand on level ground. */
const BANDS = [
  {key: "reserve", label: "reserve"},
  {key: "gaps", label: "gaps of the packing"},
  {key: "optimizer", label: "optimizer state"},
  {key: "parameters", label: "parameters"},
  {key: "gradients", label: "gradients"},
  {key: "activations", label: "kept activations"},
  {key: "vacant", label: "room for activations"},
  {key: "working", label: "working buffers"},
];
const HOST_BAND = {
  key: "host",
  label: "host pool"
};

const TASK_WORDS = new Map([
  ["forward", "the forward pass"],
  ["backward", "the backward pass"],
  ["input_grads", "the input gradients"],
  ["weight_grads", "the weight gradients"],
  ["count", "the count of labels"],
]);

/** The owner and the key of a sample's bytes. One number stands for a series of equal ones. */
const locate = ({bytes}, key, sample) =>
  Array.isArray(bytes[key]) ? [bytes[key], sample] : [bytes, key];

function bytesAt(curve, key, sample) {
  const [owner, index] = locate(curve, key, sample);
  return owner[index];
}

const totalAt = (curve, bands, sample) =>
  bands.reduce((sum, {key}) => sum + bytesAt(curve, key, sample), 0);

const nameReserve = ({trainer}) =>
  trainer ? `CUDA, NCCL and what ${trainer.title} adds` : "CUDA and NCCL";

/** Against a far larger budget, the curve would be too low to read. */
const showsBudget = (peak, budget) => peak >= budget / 4;

/** The bands that are drawn, the top of the axis, and whether the budget lies on it. */
function frameDevices(plan) {
  const {stages} = plan.detail.memory;
  const hasBudget = showsBudget(plan.peak_bytes, plan.budget_bytes);
  const used = BANDS.filter(({key}) => stages.some(({bytes}) => [bytes[key]].flat().some(Boolean)));
  // A small model would be a thin line on top of its reserve.
  const hidesReserve = !hasBudget && stages.every(({bytes}) => bytes.reserve > plan.peak_bytes / 2);
  const bands = used.filter(({key}) => !hidesReserve || key !== "reserve");
  const peaks = stages.map((curve) => totalAt(curve, bands, curve.peak.sample));
  const ceiling = Math.max(...peaks, hasBudget ? plan.budget_bytes : 0);
  return {used, bands, ceiling, hasBudget, hidesReserve};
}

function frameHosts(plan) {
  const hasBudget = showsBudget(plan.host_bytes, plan.host_budget_bytes);
  const ceiling = Math.max(plan.host_bytes, hasBudget ? plan.host_budget_bytes : 0);
  return {used: [HOST_BAND], bands: [HOST_BAND], ceiling, hasBudget, isHost: true};
}

/** Each band is filled down to the axis, the highest first, so no seam shows between them. */
function drawBands(curve, bands, x, y) {
  const tops = curve.seconds.map(() => 0);
  const areas = bands.map(({key}) => {
    let path = `M${x.range[0]},${y(0)}`;
    let level = null;
    for (const [sample, seconds] of curve.seconds.entries()) {
      const top = y((tops[sample] += bytesAt(curve, key, sample))).toFixed(1);
      if (top !== level) path += `H${x(seconds).toFixed(1)}V${(level = top)}`;
    }
    return svg("path", {d: `${path}H${x.range[1]}V${y(0)}Z`, fill: color(key), "data-band": key});
  });
  return areas.reverse();
}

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

function drawPeakMark(stage, key, cx, cy, x) {
  const middle = Math.min(Math.max(cx, x.range[0] + 44), x.range[1] - 44);
  return svg(
    "g.peak",
    svg("circle", {cx, cy, r: 4}),
    svg(
      "text.haloed", {x: middle, y: cy - 9, "text-anchor": "middle"}, "peak ",
      markFigure(svg("tspan"), stage, key, "bytes")),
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
    drawPeakMark(
      plan.stages[index], peakKey, x(peak.seconds), y(totalAt(curve, bands, peak.sample)), x),
  );
  const name = (sample) => (sample === peak.sample ? `${title} at its peak` : title);
  return [
    addCursor(
      chart, curve, peak, x, y, (sample) => describeSample(curve, used, sample, name(sample))),
    !hasLabels && legend(bands.toReversed()),
    hidesReserve &&
      el(
        "p.note", "The peak includes a reserve of ", figure(curve.bytes, "reserve", "bytes"),
        ` for ${nameReserve(plan)}, which is not drawn.`),
  ];
}

/** All stages on one scale. Each is a button that shows it in full. */
function drawStages(plan, {bands, ceiling, hasBudget}, chosen, choose) {
  const x = linearScale([0, plan.step_seconds], [0, 300]);
  const y = linearScale([0, ceiling], [100, 1]);
  const buttons = plan.stages.map((stage, index) => {
    const isOver = stage.peak_bytes > plan.budget_bytes;
    const height = y(plan.budget_bytes);
    const onclick = () => {
      for (const [other, button] of buttons.entries())
        button.setAttribute("aria-pressed", other === index);
      choose(index);
    };
    return el(
      "button",
      {type: "button", "aria-pressed": String(index === chosen), onclick},
      el("span", el("span.word", "stage "), String(index)),
      el(
        "span.number", {class: isOver && "bad"}, isOver && "✕ ",
        figure(stage, "peak_bytes", "bytes")),
      svg(
        "svg",
        {viewBox: "0 0 300 100", preserveAspectRatio: "none", "aria-hidden": "true"},
        drawBands(plan.detail.memory.stages[index], bands, x, y),
        hasBudget && svg("line.budget-line", {x1: 0, x2: 300, y1: height, y2: height}),
        ),
    );
  });
  return el(
    buttons.length > 12 ? "div.stages.many" : "div.stages", {role: "group", "aria-label": "Stage"},
    buttons);
}

function describeMoment(plan, peak) {
  const task = peak.work && [
    [", in ", TASK_WORDS.get(peak.work) ?? peak.work],
    plan.microbatches > 1 && "microbatch" in peak && ` of micro-batch ${peak.microbatch}`,
  ];
  const segment = plan.placements[peak.call]?.segment;
  const place = segment
    ? [", at call ", figure(peak, "call", "integer"), " (", el("code", segment), ")"]
    : peak.routine && [", in ", el("code", peak.routine)];
  const time = peak.seconds > 0 ? [figure(peak, "seconds", "seconds"), " into"] : "at the start of";
  return [time, " the step", task, place];
}

function describeFinding(plan, index) {
  const stage = plan.stages[index];
  const curve = plan.detail.memory.stages[index];
  const size = ({key}) => bytesAt(curve, key, curve.peak.sample);
  const largest = BANDS.reduce((most, band) => (size(band) > size(most) ? band : most));
  const isFullest = stage.peak_bytes === plan.peak_bytes;
  return [
    plan.stages.length > 1 ? `Stage ${index}${isFullest ? ", the fullest," : ""}` : "Each device",
    [" peaks at ", el("b", figure(stage, "peak_bytes", "bytes"))],
    stage.peak_bytes > plan.budget_bytes ? [", ", el("b.bad", "over"), " its "] : " of ",
    [figure(plan, "budget_bytes", "bytes"), ", ", describeMoment(plan, curve.peak), ". "],
    "Of that, ",
    figure(...locate(curve, largest.key, curve.peak.sample), "share", {per: [stage, "peak_bytes"]}),
    ` is ${largest.key === "reserve" ? "the reserve" : largest.label}.`,
  ];
}

function drawTensors(plan, index) {
  const stage = plan.stages[index];
  const {bytes, peak} = plan.detail.memory.stages[index];
  const tensors = peak.tensors.map((tensor) => ({...tensor, at: [tensor, "bytes"], tensor}));
  const rest = [
    {name: "smaller tensors and padding", at: [peak, "other_bytes"]},
    {name: "unused even now", kind: "gaps", at: [bytes, "gaps"]},
    {name: `${nameReserve(plan)}, estimated`, kind: "reserve", at: [bytes, "reserve"]},
  ];
  const size = ({at: [owner, key]}) => owner[key];
  const rows = [...tensors, ...rest].filter(size).sort((a, b) => size(b) - size(a));
  const describeKind = ({kind}) => kind && [swatch(kind), kind];
  const describeShape = ({shape, type}) => shape && `${shape.join("×") || "scalar"} ${type}`;
  const columns = [
    {title: "Tensor", cell: (row) => row.name},
    {title: "Bytes", number: true, cell: (row) => figure(...row.at, "bytes")},
    {
      title: "Share",
      cell: (row) => el(
        "div.share", figure(...row.at, "share", {per: [stage, "peak_bytes"]}),
        stackedBar([{key: row.kind, value: size(row)}], size(rows[0]))),
    },
    {title: "Kind", cell: describeKind},
    {
      title: "Count",
      number: true,
      cell: (row) => row.tensor && figure(row.tensor, "count", "integer")
    },
    {title: "Shape on a rank", cell: (row) => el("code", describeShape(row))},
  ];
  const whose = plan.stages.length > 1 ? `on stage ${index}; ` : "";
  return [
    el(
      "h3", "Alive at the peak",
      el("span.note", `${whose}these add up to `, figure(stage, "peak_bytes", "bytes"))),
    foldedTable(columns, rows, 10),
  ];
}

registerView({
  kind: "plan",
  id: "memory",
  title: "Memory",
  note: ({detail}) => detail?.memory &&
    [
      "bytes as allocated, over a predicted step; each ",
      [figure(detail.memory, "resolution_seconds", "seconds"), " shows its fullest moment"],
    ],
  order: 20,
  draw(body, plan) {
    if (!plan.detail?.memory) return setChildren(body, missingDetail("memory"));
    const frame = frameDevices(plan);
    const [lede, charts, tensors] = [el("p.lede"), el("div.charts"), el("div.tensors")];
    let index = findFullestStage(plan);
    const redraw = responsive(charts, (width) => {
      const usesHost = plan.stages[index].host_bytes > 0;
      setChildren(
        charts, drawChart(plan, index, frame, width),
        usesHost && drawChart(plan, index, frameHosts(plan), width));
    });
    const show = (stage) => {
      index = stage;
      setChildren(lede, describeFinding(plan, index));
      setChildren(tensors, drawTensors(plan, index));
      redraw();
    };
    show(index);
    const stages = plan.stages.length > 1 && drawStages(plan, frame, index, show);
    setChildren(body, lede, stages, charts, tensors);
  },
});
