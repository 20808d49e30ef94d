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

/** Where an earlier plan has the same mesh, the name is of the pins that tell them apart. */
function nameLayout(pins, allPins) {
  const mesh = nameMesh(pins);
  const twin = allPins.find((other) => nameMesh(other) === mesh);
  const differences = splitPins(pins).filter((pin) => !splitPins(twin).includes(pin));
  if (differences.length === 0) return mesh;
  return [...twin === allPins[0] ? [] : [mesh], ...differences].slice(0, 2).join(", ");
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

/** The label starts beyond `label.x`: to the left if `label.side` is -1, and to the right if 1. */
function drawPoint(entry, x, y, label) {
  const {side} = label;
  const place = {x: label.x + 30 * side, y: label.y + 4, "text-anchor": side < 0 ? "end" : "start"};
  const leader = `M${x + 7 * side} ${y}L${label.x + 22 * side} ${label.y}h${4 * side}`;
  const mark = entry.fits ? svg("circle.mark", {cx: x, cy: y, r: entry.isChosen ? 6 : 4.5})
                          : svg("path.mark.over", {d: `M${x - 4} ${y - 4}l8 8m0-8l-8 8`});
  return svg("g.point", {class: entry.isChosen && "chosen", "data-rank": entry.rank}, [
    svg("path.leader", {d: leader}),
    svg("circle.target", {cx: x, cy: y, r: 9}),
    mark,
    svg("text", place, svg("tspan.rank", `${entry.rank}  `), entry.name),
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
  const sizes = entries.map(({data}) => data.peak_bytes);
  const showsBudget = Math.max(...sizes) >= plan.budget_bytes / 2;
  if (showsBudget) sizes.push(plan.budget_bytes);
  const [least, most] = [Math.min(...sizes), Math.max(...sizes)];
  const span = Math.max(most - least, 0.002 * most);
  const x = linearScale([Math.max(least - 0.35 * span, 0), most + 0.1 * span], [56, width - 18]);
  const y = linearScale([Math.max(fastest - margin, 0), slowest + margin], [height - 42, 26]);
  const labels = spreadLabels(times.map(y), y.range[1] + 8, y.range[0] - 10);
  const lefts = entries.map(({data}) => x(data.peak_bytes));
  const points = entries.map((entry, index) => {
    const left = lefts[index];
    const hasRoom = left - x.range[0] > 24 + LETTER_WIDTH * (entry.name.length + 3);
    const side = hasRoom || left > width / 2 ? -1 : 1;
    // The labels of a cluster keep clear of all its points.
    const cluster = lefts.filter((other) => Math.abs(other - left) < 40);
    const label = {x: (side < 0 ? Math.min : Math.max)(...cluster), y: labels[index], side};
    const point = drawPoint(entry, left, y(times[index]), label);
    return tooltip(point, () => describeEntry(entry, plan));
  });
  return svg("svg", {width, height, role: "group", "aria-label": "Step time against memory"}, [
    drawAxes(x, y, byteTicks(...x.domain, width / 110), secondTicks(...y.domain, 5)),
    showsBudget && drawBudget(plan, x, y),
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
  const lead = el("b", `${next.data.simulated ? "" : "≈ "}${formatLead(next, plan)} in step time`);
  return [searched, `The best of the others that fit (${next.name}) is at `, lead, "."];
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
    const causes = TIME_CAUSES.filter(({key}) => entries.some(({data}) => data.time[key] > 0));
    const columns = el("div.columns", plot, el("div", list, legend(causes)));
    setChildren(body, el("p.lede", describeSearch(plan, entries)), columns);
    responsive(plot, (width) => setChildren(plot, drawPlot(plan, entries, width)));
    linkHighlights(body);
  },
});
