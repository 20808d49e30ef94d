// The curves of a run's log. Pointing at one shows the same steps on all.

/** Any other key of the log follows these, under its own name. */
const KNOWN_SERIES = new Map([
  ["loss", {title: "Loss", height: 260}],
  ["val_loss", {title: "Validation loss"}],
  ["val_perplexity", {title: "Validation perplexity"}],
  ["val_accuracy", {title: "Validation accuracy"}],
  ["grad_norm", {title: "Gradient norm", note: "before clipping"}],
  ["step_s", {title: "Step time", format: "seconds", note: "on rank 0"}],
  ["lr", {title: "Learning rate"}],
  ["loss_scale", {title: "Loss scale"}],
  ["data_stall_s", {title: "Waiting for data", format: "seconds"}],
  ["swap_stall_s", {title: "Waiting for swaps", format: "seconds"}],
  ["save_stall_s", {title: "Waiting for saves", format: "seconds"}],
]);
/** Most steps have no such value, and that is no gap. */
const isSparse = (key) => key.startsWith("val_");
const MARGIN = {
  left: 56,
  right: 10,
  top: 16,
  bottom: 24
};
/** Beyond this ratio of the extremes, a linear scale would flatten most of a curve. */
const LOGARITHMIC_RANGE = 20;

function listSeries(run) {
  const keys = [...KNOWN_SERIES.keys()];
  const place = ({key}) => (KNOWN_SERIES.has(key) ? keys.indexOf(key) : keys.length);
  return run.curves.series.toSorted((a, b) => place(a) - place(b))
    .map((data) => {
      const values = [...(data.min ?? data.mean), ...(data.max ?? [])].filter(Number.isFinite);
      const [low, high] = [Math.min(...values), Math.max(...values)];
      const look = {title: data.key, format: "precise", height: 150, ...KNOWN_SERIES.get(data.key)};
      return {data, low, high, ...look};
    })
    .filter(({low}) => Number.isFinite(low));
}

/** A scale of values, with its ticks. */
function makeValueAxis({format, height}, low, high, isLogarithmic) {
  const [warp, unwarp] = isLogarithmic ? [Math.log10, (power) => 10 ** power] : [Number, Number];
  const pad = 0.06 * (warp(high) - warp(low)) || 0.1 * Math.abs(warp(high)) || 1;
  const domain =
    [low >= 0 && !isLogarithmic ? Math.max(0, low - pad) : warp(low) - pad, warp(high) + pad];
  const linear = linearScale(domain, [height - MARGIN.bottom, MARGIN.top]);
  const y = Object.assign((value) => linear(warp(value)), {range: linear.range});
  const count = height / 45;
  const spell = (value) => {
    if (format === "seconds") return secondTicks(value, value, 1)[0].label;
    const isLong = value !== 0 && (Math.abs(value) < 1e-3 || Math.abs(value) >= 1e6);
    return isLong ? value.toExponential().replace("+", "")
                  : value.toLocaleString("en-US", {maximumFractionDigits: 9});
  };
  if (!isLogarithmic && format === "seconds") return [y, secondTicks(...domain, count)];
  if (!isLogarithmic)
    return [y, niceTicks(...domain, count).map((value) => ({value, label: spell(value)}))];
  const powers =
    niceTicks(Math.floor(domain[0]), Math.ceil(domain[1]), count).filter(Number.isInteger);
  const decades = domain[1] - domain[0];
  const first = Math.floor(domain[0]);
  const values = decades > 2.5
    ? powers.map((power) => `1e${power}`)
    : [0, 1, 2, 3].flatMap(
        (up) =>
          (decades > 0.3 * count ? [1, 3] : [1, 2, 5]).map((digit) => `${digit}e${first + up}`));
  const ticks =
    values.map(Number).filter((value) => value >= unwarp(domain[0]) && value <= unwarp(domain[1]));
  return [y, ticks.map((value) => ({value, label: spell(value)}))];
}

/** The runs of neighbouring points that have a value, as lists of indices. */
function findStretches(values) {
  const stretches = [[]];
  for (const [index, value] of values.entries()) {
    if (Number.isFinite(value))
      stretches.at(-1).push(index);
    else
      stretches.push([]);
  }
  return stretches.filter((stretch) => stretch.length > 0);
}

function drawCurve({key, mean, min, max}, xs, y) {
  const trace = (indices, values) =>
    indices.map((i) => `${xs[i].toFixed(1)},${y(values[i]).toFixed(1)}`).join("L");
  const stretches = isSparse(key) ? [findStretches(mean).flat()] : findStretches(mean);
  const dotted = stretches.flatMap(
    (stretch) =>
      (stretch.length === 1 || (isSparse(key) ? stretch : xs).length <= 30 ? stretch : []));
  return [
    min && svg("path.band", {
      d: stretches.map((s) => `M${trace(s, max)}L${trace(s.toReversed(), min)}Z`).join("")
    }),
    svg("path.line", {d: stretches.map((stretch) => `M${trace(stretch, mean)}`).join("")}),
    dotted.map((i) => svg("circle.dot", {cx: xs[i], cy: y(mean[i]), r: 2.2})),
  ];
}

/** Where the run resumed, diverged or was profiled, and the steps that overflowed. */
function drawEvents(run, series, x, xs, [bottom, top]) {
  const isNamed = series.data.key === "loss";
  const anchor = (step) => (x(step) > (x.range[0] + x.range[1]) / 2 ? "end" : "start");
  const label = (step, text) =>
    svg("text", {x: x(step), y: top - 5, "text-anchor": anchor(step)}, text);
  const rule = (name, step, hasLabel) => svg(
    `g.${name}`, svg("line", {x1: x(step), x2: x(step), y1: top, y2: bottom}),
    hasLabel && label(step, name));
  const {profile, diverged} = run;
  const ticks =
    xs.filter((_, i) => run.curves.not_finite[i] > 0).map((at) => `M${at},${bottom}v-6`);
  const isProfiled = profile && series.data.key === "step_s" && profile.last_step <= run.steps;
  return [
    run.resumed_at.map((step, index) => rule("resumed", step, isNamed && index === 0 && !diverged)),
    diverged && rule("diverged", diverged.step, isNamed),
    isProfiled &&
      [
        svg("rect.profiled", {
          x: x(profile.first_step) - 2,
          width: x(profile.last_step) - x(profile.first_step) + 4,
          y: top,
          height: bottom - top,
        }),
        label(profile.first_step, "profiled"),
      ],
    ticks.length > 0 && svg("path.overflows", {d: ticks.join("")}),
  ];
}

function describePoint(run, allSeries, index) {
  const {first_step: firsts, last_step: lasts, not_finite: notFinite} = run.curves;
  const isOne = firsts[index] === lasts[index];
  const describe = ({data, format}) => {
    if (data.mean[index] === null) return "not finite";
    if (isOne) return figure(data.mean, index, format);
    const highest = [
      "; at most ", figure(data.max, index, format), ", at step ",
      figure(data.max_step, index, "integer")
    ];
    return [
      figure(data.mean, index, format),
      data.max[index] > data.min[index] && el("span.note", highest)
    ];
  };
  return tooltipCard(
    isOne ? ["Step ", figure(firsts, index, "integer")]
          : ["The mean of steps ", figure(firsts, index, "integer"), " to ", figure(lasts, index, "integer")],
    allSeries.filter(({data}) => !isSparse(data.key) || data.mean[index] !== null).map((series) => [series.title, describe(series)]),
    notFinite[index] > 0 && (isOne ? "It overflowed." : [counted(notFinite, index, "step"), " overflowed."]),
  );
}

/** The points of a thinned curve that hide a step far above their mean, the highest first. */
function findSpikes({data: {mean, max = []}, low, high}) {
  const standsOut = (index) => max[index] - mean[index] > (high - low) / 5;
  return [...max.keys()].filter(standsOut).sort((a, b) => max[b] - max[a]);
}

/** Lets the pointer and the arrow keys choose among the points at `getXs()`. */
function followPointer(plot, getXs, spikes, describe) {
  let chosen = 0;
  const choose = (index) => {
    chosen = Math.max(0, Math.min(getXs().length - 1, index));
    announce("run-point", chosen);
    return describe(chosen);
  };
  tooltip(plot, (event) => {
    if (event.clientX === undefined) return choose(chosen);
    const pointer = event.clientX - plot.getBoundingClientRect().left;
    const distances = getXs().map((x) => Math.abs(x - pointer));
    // A spike may be narrower than a pixel.
    const spike = spikes.find((index) => distances[index] <= 4);
    return choose(spike ?? distances.indexOf(Math.min(...distances)));
  });
  plot.addEventListener("keydown", (event) => {
    const stride = event.shiftKey ? 20 : 1;
    const move =
      {ArrowLeft: -stride, ArrowRight: stride, Home: -Infinity, End: Infinity}[event.key];
    if (!move) return;
    event.preventDefault();
    const box = plot.getBoundingClientRect();
    showTooltip(choose(chosen + move), box.left + getXs()[chosen], box.bottom - MARGIN.bottom);
  });
  for (const type of ["pointerleave", "blur"])
    plot.addEventListener(
      type, (event) => event.pointerType === "touch" || announce("run-point", null));
}

function drawChart(run, series, allSeries) {
  const {first_step: firsts, last_step: lasts} = run.curves;
  const {data, title, height} = series;
  const predicted = data.key === "step_s" ? run.plan?.step_seconds : undefined;
  const low = Math.min(series.low, predicted ?? Infinity);
  const high = Math.max(series.high, predicted ?? -Infinity);
  let isLogarithmic = low > 0 && high > LOGARITHMIC_RANGE * low && data.key !== "lr";
  let xs = [];
  const cursor =
    svg("line.cursor", {y1: MARGIN.top, y2: height - MARGIN.bottom, visibility: "hidden"});
  const plot =
    el("div.plot", {role: "img", "aria-label": `${title}, by step`, "data-key": data.key});
  const redraw = responsive(plot, (width) => {
    const end = Math.max(lasts.at(-1), run.diverged?.step ?? 0);
    const x = linearScale([firsts[0], end], [MARGIN.left, width - MARGIN.right]);
    const [y, yTicks] = makeValueAxis(series, low, high, isLogarithmic);
    const unit = end - firsts[0] >= 2e4 ? ["k", 1e3] : [];
    const fits = ({value, label}) =>
      Number.isInteger(value) && x(value) < width - 3.2 * label.length;
    const xTicks = unitTicks(...x.domain, width / 110, ...unit).filter(fits);
    xs = firsts.map((first, index) => x((first + lasts[index]) / 2));
    setChildren(
      plot,
      svg(
        "svg",
        {width, height},
        drawAxes(x, y, xTicks, yTicks),
        drawEvents(run, series, x, xs, y.range),
        drawCurve(data, xs, y),
        predicted > 0 &&
          svg(
            "g.predicted",
            svg("line", {x1: x.range[0], x2: x.range[1], y1: y(predicted), y2: y(predicted)}),
            svg("text", {x: x.range[1], y: y(predicted) - 5, "text-anchor": "end"}, "predicted")),
        cursor,
        ));
  });
  followPointer(
    plot, () => xs, findSpikes(series), (index) => describePoint(run, allSeries, index));
  listen("run-point", (index) => {
    cursor.setAttribute("visibility", index === null ? "hidden" : "visible");
    cursor.setAttribute("transform", `translate(${xs[index] ?? 0})`);
  });
  const scales = [{value: false, label: "linear"}, {value: true, label: "log"}];
  const setScale = (value) => {
    isLogarithmic = value;
    redraw();
  };
  return el(
    "div.chart",
    el(
      "div.toolbar", el("h3", title, series.note && el("span.note", series.note)),
      low > 0 && high > 3 * low && picker("Scale", scales, isLogarithmic, setScale)),
    plot,
  );
}

registerView({
  kind: "run",
  id: "run-curves",
  title: "Curves",
  order: 10,
  when: (run) => run.curves.first_step.length > 1,
  note: ({curves}) => separated(
    [
      curves.steps_per_point > 1 &&
        [
          ["A line is the mean of ", counted(curves, "steps_per_point", "step")],
          " at a time, and its band spans their extremes.",
        ],
      curves.not_finite.some(Boolean) && "Ticks on the axis mark steps that overflowed.",
    ],
    " "),
  draw(body, run) {
    const allSeries = listSeries(run);
    // What never changes needs no picture; the tooltip has it.
    const charts = allSeries.filter(({low, high}, index) => index === 0 || low < high)
                     .map((series) => drawChart(run, series, allSeries));
    setChildren(body, charts[0], el("div.columns", charts.slice(1)));
  },
});
