// What the plan keeps, recomputes and swaps: along the model's calls, and by activation.

const FATES = [
  {key: "kept", token: "kept", label: "kept"},
  {key: "swapped", token: "swapped", label: "swapped"},
  {key: "recomputed", token: "recomputed", label: "recomputed"},
  {key: "in_pieces", token: "in_pieces", label: "made in pieces"},
  {key: "unneeded", token: "reserve", label: "not needed"},
];

const isSamePart = (a, b) => a && b && a.stage === b.stage && (a.chunk ?? 0) === (b.chunk ?? 0);

/** A replay has no effect on the last call of a chunk. */
const isReplayed = (call, next) => call.replay && isSamePart(call, next);
const recomputesAll = (call, next) => call.remat === "full" || isReplayed(call, next);
const recomputes = (call, next) => call.remat !== "none" || isReplayed(call, next);

/** Each has the calls for which `holds(call, next)`, and `verb` follows a count of them. */
const LANES = [
  {
    token: "kept",
    label: "keeps all",
    verb: ["keeps", "keep", "all on the device"],
    holds: (call, next) => !recomputes(call, next) && !call.swap && !(call.pieces > 1),
  },
  {
    token: "recomputed",
    label: "recomputes some",
    verb: ["recomputes", "recompute", "a part"],
    holds: (call, next) => recomputes(call, next) && !recomputesAll(call, next),
  },
  {
    token: "compute",
    label: "recomputes all",
    verb: ["runs", "run", "again in full"],
    holds: recomputesAll,
  },
  {
    token: "in_pieces",
    label: "works in pieces",
    verb: ["works", "work", "in pieces"],
    holds: (call) => call.pieces > 1,
  },
  {
    token: "swapped",
    label: "swaps to the host",
    verb: ["swaps", "swap", "to the host"],
    holds: (call) => call.swap,
  },
  {
    token: "optimizer",
    label: "state on the host",
    verb: ["has", "have", "state on the host"],
    holds: (call) => (call.offload ?? "none") !== "none",
  },
];

/** The lanes that hold any call, each with the indices of its `calls`. */
function fillLanes({placements}) {
  const indices = [...placements.keys()];
  return LANES
    .map((lane) => ({
           ...lane,
           calls: indices.filter((index) => lane.holds(placements[index], placements[index + 1])),
         }))
    .filter(({calls}) => calls.length);
}

function describeChoices(plan, lanes) {
  const parts = lanes.map(
    ({calls: {length}, verb: [one, many, rest]}) =>
      `${formatInteger(length)} ${length === 1 ? one : many} ${rest}`);
  const hasPolicies = plan.activations.some(({policy}) => policy !== "auto");
  const costs = [["recompute", " recomputing"], ["swap", " waiting for the host"]]
                  .filter(([key]) => plan.time[key] > 0)
                  .map(([key, words]) => [figure(plan.time, key, "seconds"), words]);
  return [
    `Of the model's ${formatCount(plan.placements.length, "call")}, ${parts.join("; ")}`,
    hasPolicies ? ", but for what the policies in the table say." : ".",
    costs.length > 0 &&
      [
        [" In a step of ", figure(plan, "step_seconds", "seconds"), ", "],
        plan.stages.length > 1 ? "the busiest stage" : "a device",
        [" spends ", separated(costs, " and "), "."],
      ],
  ];
}

function describeCall(plan, lanes, index) {
  const call = plan.placements[index];
  const own = lanes.filter(({calls}) => calls.includes(index));
  return tooltipCard(
    [`Call ${index}: `, call.segment],
    [
      ["stage", figure(call, "stage", "integer")],
      plan.layout.chunks > 1 && ["chunk", String(call.chunk ?? 0)],
      ["remat", call.remat],
      call.pieces > 1 && ["pieces", figure(call, "pieces", "integer")],
      (call.offload ?? "none") !== "none" && ["offload", call.offload],
    ],
    separated(own.map(({token, label}) => [swatch(token), label]), el("br")),
  );
}

/** The first call of each chunk, and then the number of calls. */
function findCuts(placements) {
  const starts =
    [...placements.keys()].filter((index) => !isSamePart(placements[index - 1], placements[index]));
  return [...starts, placements.length];
}

function drawStrip(plan, lanes, width) {
  const {placements} = plan;
  const pitch = 19;
  const top = plan.stages.length > 1 ? pitch : 0;
  const bottom = top + pitch * lanes.length;
  const x = linearScale([0, placements.length], [112, width - 1]);
  const cell = x(1) - x(0);
  const drawLane = ({token, label, calls}, row) => {
    const y = top + row * pitch + 3;
    const length = cell - (cell >= 4 ? 1 : 0);
    const path = calls.map((call) => `M${x(call)},${y}h${length}v13h${- length}z`).join("");
    return [
      svg("text", {x: 0, y: y + 10.5}, label),
      svg("rect.track", {x: x(0), y, width: x.range[1] - x(0), height: 13}),
      svg("path", {d: path, fill: color(token), "data-lane": label}),
    ];
  };
  const cuts = findCuts(placements);
  const drawPart = (start, part) => {
    const [left, right] = [x(start), x(cuts[part + 1])];
    const label = String(placements[start].stage);
    return right - left > 6 && [
      svg("line.cut", {x1: left - 0.5, x2: left - 0.5, y1: 4, y2: bottom - 3}),
      right - left > 5 + 7 * label.length && svg("text", {x: left + 3, y: 14}, label),
    ];
  };
  const ticks = niceTicks(0, placements.length - 1, (width - 112) / 90).filter(Number.isInteger);
  const strip = svg(
    "svg.strip",
    {width, height: bottom + 16, role: "img", "aria-label": "What each call keeps"},
    lanes.map(drawLane),
    top > 0 && [svg("text.faint", {x: 0, y: 14}, "stage"), cuts.slice(0, -1).map(drawPart)],
    svg("text.faint", {x: 0, y: bottom + 12}, "call"),
    ticks.map(
      (call) => svg(
        "text.faint",
        {x: Math.min(x(call + 0.5), width - 12), y: bottom + 12, "text-anchor": "middle"},
        String(call))),
  );

  let current = 0;
  strip.addEventListener("keydown", (event) => {
    const step = {ArrowLeft: -1, ArrowRight: 1}[event.key];
    if (!step) return;
    event.preventDefault();
    current = Math.min(Math.max(current + step, 0), placements.length - 1);
    const box = strip.getBoundingClientRect();
    showTooltip(describeCall(plan, lanes, current), box.left + x(current), box.top + bottom);
  });
  return tooltip(strip, (event) => {
    if (event.type === "focus") return describeCall(plan, lanes, current);
    const call = Math.floor(x.invert(event.clientX - strip.getBoundingClientRect().left));
    return call in placements ? describeCall(plan, lanes, (current = call)) : null;
  });
}

function drawFates({calls}) {
  const fates = FATES.filter(({key}) => calls[key] > 0);
  const words = fates.map(
    ({key, token, label}) =>
      el("span", swatch(token), label, " in ", figure(calls, key, "integer")));
  return el("div.fates", words);
}

/** What the backward pass needs comes first, by its bytes in all calls. */
function drawActivations(plan) {
  const weigh = ({bytes, calls}) =>
    bytes * FATES.reduce((sum, {key}) => sum + (key === "unneeded" ? 0 : calls[key] ?? 0), 0);
  const rows = plan.activations.toSorted((a, b) => weigh(b) - weigh(a));
  const seconds = (key) => (row) => (row[key] === null ? "–" : figure(row, key, "seconds"));
  const columns = [
    {title: "Activation", cell: (row) => row.name},
    {title: "Bytes", number: true, cell: (row) => figure(row, "bytes", "bytes")},
    {title: "Fate, in so many calls", cell: drawFates},
    rows.some(({policy}) => policy !== "auto") &&
      {title: "Policy", cell: ({policy}) => policy !== "auto" && policy},
    {title: "To recompute", number: true, cell: seconds("recompute_seconds")},
    {title: "To swap out and in", number: true, cell: seconds("swap_seconds")},
  ];
  const note = "in one call, for one micro-batch, on one rank; times are predicted";
  return el(
    "div", el("h3", "By activation", el("span.note", note)),
    foldedTable(columns.filter(Boolean), rows, 8));
}

registerView({
  kind: "plan",
  id: "activations",
  title: "Activations",
  note: "what is kept, recomputed or swapped",
  order: 25,
  draw(body, plan) {
    const lanes = fillLanes(plan);
    const strip = el("div");
    responsive(strip, (width) => setChildren(strip, drawStrip(plan, lanes, width)));
    setChildren(
      body, el("p.lede", describeChoices(plan, lanes)), strip,
      plan.activations.length > 0 && drawActivations(plan));
  },
});
