// The plans that lost: on a plot of time against memory, and each with its reason and its pins.

const LABEL_HEIGHT = 19;
const LETTER_WIDTH = 6;

const splitPins = (pins) => pins.split(",").filter(Boolean);

/** "dp 8 · tp 4 · pp 4". */
function nameMesh(pins) {
  const sizes = splitPins(pins).map((pin) => pin.split("="));
  const axes = sizes.filter(([key, size]) => AXIS_NAMES.has(key) && size > 1);
  return axes.map((pair) => pair.join(" ")).join(" · ") || "one device";
}

/** Where an earlier plan has the same mesh, the name adds a pin that tells them apart. */
function nameLayout(pins, allPins) {
  const mesh = nameMesh(pins);
  const twin = splitPins(allPins.find((other) => nameMesh(other) === mesh));
  const difference = splitPins(pins).find((pin) => !twin.includes(pin));
  return difference ? `${mesh}, ${difference}` : mesh;
}

/** The chosen plan first. Each entry's `data` has the time and the memory. */
function listEntries(plan) {
  const allPins = [plan.summary, ...plan.runners_up].map(({pins}) => pins);
  return [plan, ...plan.runners_up].map((data, index) => {
    const pins = allPins[index];
    const name = nameLayout(pins, allPins);
    return {data, pins, name, rank: index + 1, isChosen: index === 0, fits: data.fits};
  });
}

/** "+3.4%". */
function formatLead(entry, plan) {
  const excess = 100 * (entry.data.step_seconds / plan.step_seconds - 1);
  const size = Math.abs(excess);
  return `${excess < 0 ? "−" : "+"}${formatFixed(size, size < 9.95 ? 1 : 0)}%`;
}

function describeEntry(entry, plan) {
  const {data, isChosen} = entry;
  const lead = !isChosen && ` (${formatLead(entry, plan)})`;
  const rows = [
    ["step", [figure(data, "step_seconds", "seconds"), lead]],
    ["memory", [figure(data, "peak_bytes", "bytes"), !entry.fits && ", does not fit"]],
    ["from", isChosen || data.simulated ? "simulation" : "the search's estimate"],
  ];
  return tooltipCard(
    data.description ?? plan.summary.layout, rows, isChosen ? "chosen" : data.reason);
}

/** Positions as near to `wanted` as a label's height between them and the bounds allow. */
function spreadLabels(wanted, top, bottom) {
  const order = wanted.map((_, index) => index).sort((a, b) => wanted[a] - wanted[b]);
  const places = [];
  let limit = top;
  for (const index of order)
    limit = (places[index] = Math.max(wanted[index], limit)) + LABEL_HEIGHT;
  limit = bottom;
  for (const index of order.reverse())
    limit = (places[index] = Math.min(places[index], limit)) - LABEL_HEIGHT;
  return places;
}

/** `side` is -1 for a label to the left, and 1 for one to the right. */
function drawPoint(entry, x, y, labelY, side) {
  const anchor = side < 0 ? "end" : "start";
  const mark = entry.fits ? svg("circle.mark", {cx: x, cy: y, r: entry.isChosen ? 6 : 4.5})
                          : svg("path.mark.over", {d: `M${x - 4} ${y - 4}l8 8m0-8l-8 8`});
  const label = [svg("tspan.rank", `${entry.rank}  `), entry.name];
  return svg("g.point", {class: entry.isChosen && "chosen", "data-rank": entry.rank}, [
    svg("path.leader", {d: `M${x + 7 * side} ${y}L${x + 22 * side} ${labelY}h${4 * side}`}),
    svg("circle.target", {cx: x, cy: y, r: 9}),
    mark,
    svg("text", {x: x + 30 * side, y: labelY + 4, "text-anchor": anchor}, label),
  ]);
}

function drawBudget(plan, x, y) {
  const left = x(plan.budget_bytes);
  const [bottom, top] = y.range;
  const size = markFigure(svg("tspan"), plan, "budget_bytes", "bytes");
  return [
    svg("rect.beyond", {x: left, y: top, width: x.range[1] - left, height: bottom - top}),
    svg("line.budget-line", {x1: left, x2: left, y1: bottom, y2: top}),
    svg(
      "text.budget-label", {x: Math.max(left, 170), y: 16, "text-anchor": "end"}, "budget ", size),
  ];
}

function drawPlot(plan, entries, width) {
  const height =
    Math.max(Math.min(0.8 * width, 64 * entries.length + 120), LABEL_HEIGHT * entries.length + 90);
  const times = entries.map(({data}) => data.step_seconds);
  const [fastest, slowest] = [Math.min(...times), Math.max(...times)];
  const margin = Math.max(0.12 * (slowest - fastest), 0.005 * fastest);
  const fullest = Math.max(...entries.map(({data}) => data.peak_bytes));
  const showsBudget = fullest >= plan.budget_bytes / 4;
  const right = 1.08 * Math.max(fullest, showsBudget ? plan.budget_bytes : 0);
  const x = linearScale([0, right], [56, width - 18]);
  const y = linearScale([Math.max(fastest - margin, 0), slowest + margin], [height - 42, 26]);
  const labels = spreadLabels(times.map(y), y.range[1] + 8, y.range[0] - 10);
  const points = entries.map((entry, index) => {
    const left = x(entry.data.peak_bytes);
    const hasRoom = left - x.range[0] > 24 + LETTER_WIDTH * (entry.name.length + 3);
    const side = hasRoom || left > width / 2 ? -1 : 1;
    const point = drawPoint(entry, left, y(times[index]), labels[index], side);
    return tooltip(point, () => describeEntry(entry, plan));
  });
  return svg("svg", {width, height, role: "group", "aria-label": "Step time against memory"}, [
    showsBudget && drawBudget(plan, x, y),
    drawAxes(x, y, byteTicks(...x.domain, width / 110), secondTicks(...y.domain, 5)),
    svg("text", {x: 0, y: 16}, "Step time"),
    svg(
      "text", {x: x.range[1], y: height - 4, "text-anchor": "end"}, "Memory of the fullest device"),
    points.reverse(),
  ]);
}

/** What differs from the chosen plan stands out. */
function drawPins(pins, chosenPins) {
  const shared = new Set(splitPins(chosenPins));
  const parts = splitPins(pins).map((pin) => el(shared.has(pin) ? "span" : "b", pin));
  return el("code", parts.map((part, index) => [index > 0 && [",", el("wbr")], part]));
}

function drawCauses({time}, slowest) {
  const causes = TIME_CAUSES.filter(({key}) => time[key] > 0);
  const bar = stackedBar(causes.map(({key}) => ({key, value: time[key]})), slowest);
  const describeCause = ({key, label}) => [[swatch(key), label], figure(time, key, "seconds")];
  return tooltip(bar, () => facts(causes.map(describeCause)));
}

function drawEntry(entry, entries) {
  const {data, isChosen} = entry;
  const slowest = Math.max(...entries.map((other) => other.data.step_seconds));
  const isEstimate = !isChosen && !data.simulated;
  const standing = entry.fits ? "Chosen." : "The nearest to fitting.";
  const measures = [
    drawCauses(data, slowest),
    el("span", isEstimate && "≈ ", figure(data, "step_seconds", "seconds")),
    el(entry.fits ? "span" : "span.bad", figure(data, "peak_bytes", "bytes")),
  ];
  const copy = copyButton(`--pin ${entry.pins}`, "Copy pins");
  return el("li", {class: isChosen && "chosen", "data-rank": entry.rank}, [
    el("span.rank", entry.rank),
    el("b", entry.name),
    el("div.measures.number", measures),
    el("p.reason", isChosen ? standing : figure(data, "reason", "text")),
    el("div.pins", drawPins(entry.pins, entries[0].pins), copy),
  ]);
}

function describeSearch(plan, entries) {
  const next = entries.slice(1).find((entry) => entry.fits);
  const searched = ["The search weighed ", counted(plan, "candidates", "layout"), ". "];
  if (!next) return [searched, "None of the others below fits."];
  const lead = el("b", `${formatLead(next, plan)} in step time`);
  return [searched, `The best of the others that fit is ${next.name}, at `, lead, "."];
}

/** A point and its entry in the list light up together. */
function linkHighlights(body) {
  const highlight = ({target}) => {
    const rank = target.closest("[data-rank]")?.dataset.rank;
    for (const node of body.querySelectorAll("[data-rank]"))
      node.classList.toggle("active", node.dataset.rank === rank);
  };
  for (const type of ["pointerover", "pointerleave", "focusin"])
    body.addEventListener(type, highlight);
}

registerView({
  kind: "plan",
  id: "runners-up",
  title: "Runners-up",
  note: "predicted; ≈ marks the search's estimate, where a plan was not simulated",
  order: 60,
  when: (plan) => plan.runners_up?.length > 0,
  draw(body, plan) {
    const entries = listEntries(plan);
    const plot = el("div.plot");
    const list = el("ol", entries.map((entry) => drawEntry(entry, entries)));
    setChildren(body, el("p.lede", describeSearch(plan, entries)), el("div.columns", plot, list));
    responsive(plot, (width) => setChildren(plot, drawPlot(plan, entries, width)));
    linkHighlights(body);
  },
});
