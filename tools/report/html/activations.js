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

/** The one of `WAYS` that a call takes. */
function findWay(call, next) {
  if (call.pieces > 1) return "pieces";
  if (call.remat === "full" || isReplayed(call, next)) return "all";
  return call.remat === "none" ? "none" : "some";
}

/** `words` follow a count of one call, and of many. */
const WAYS = [
  {way: "none", token: "kept", label: "remat=none", words: ["has remat=none", "have remat=none"]},
  {
    way: "some",
    token: "recomputed",
    label: "recomputes some",
    words: ["recomputes a part", "recompute a part"]
  },
  {way: "all", token: "compute", label: "recomputes all", words: ["runs again", "run again"]},
  {
    way: "pieces",
    token: "in_pieces",
    label: "works in pieces",
    words: ["works in pieces", "work in pieces"]
  },
];

const isOffloaded = (call) => (call.offload ?? "none") !== "none";

const LANES = [
  ...WAYS.map((lane) => ({...lane, holds: (call, next) => findWay(call, next) === lane.way})),
  {token: "swapped", label: "swaps to the host", holds: (call) => call.swap},
  {token: "optimizer", label: "state on the host", holds: isOffloaded},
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
  const describeWay = ({calls, words}) => {
    const swaps = calls.filter((index) => plan.placements[index].swap).length;
    const some = `of which ${formatCount(swaps, "swaps", "swap")}`;
    const all = swaps === 1 ? "and swaps" : "and all swap";
    const count = formatCount(calls.length, ...words);
    return swaps ? `${count}, ${swaps < calls.length ? some : all} to the host` : count;
  };
  const parts = lanes.filter(({way}) => way).map(describeWay);
  const keepsAll = lanes.every(({way}) => way === "none");
  const offloaded = plan.placements.filter(isOffloaded).length;
  const hasPolicies = plan.activations.some(({policy}) => policy !== "auto");
  const costs = [["recompute", " recomputing"], ["swap", " waiting for the host"]]
                  .filter(([key]) => plan.time[key] > 0)
                  .map(([key, words]) => [figure(plan.time, key, "seconds"), words]);
  return [
    keepsAll ? "Every call keeps on the device all that is not cheap to make again"
             : `Of the model's ${formatCount(plan.placements.length, "call")}, ${parts.join("; ")}`,
    hasPolicies ? ", but for what the policies in the table say." : ".",
    offloaded > 0 && ` ${formatCount(offloaded, "call has", "calls have")} state on the host.`,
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
      isOffloaded(call) && ["offload", call.offload],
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

/**
 * What the backward pass needs comes first, by its bytes in all calls. Parts follow their whole.
 */
function drawActivations(plan) {
  const weigh = ({bytes, calls}) =>
    bytes * FATES.reduce((sum, {key}) => sum + (key === "unneeded" ? 0 : calls[key] ?? 0), 0);
  const wholes = new Set(plan.activations.filter((row) => !row.part_of).map(({name}) => name));
  const [parts, others] = [true, false].map(
    (isPart) => plan.activations.filter((row) => wholes.has(row.part_of) === isPart));
  const rows = others.sort((a, b) => weigh(b) - weigh(a))
                 .flatMap((whole) => [whole, ...parts.filter((row) => row.part_of === whole.name)]);
  const drawName = (row) => wholes.has(row.part_of)
    ? el("div.part", row.name, el("span.note", ", a part of it"))
    : row.name;
  const drawBytes = (row) => wholes.has(row.part_of)
    ? el("span.note", "(", figure(row, "bytes", "bytes"), ")")
    : figure(row, "bytes", "bytes");
  const seconds = (key) => (row) => (row[key] === null ? "–" : figure(row, key, "seconds"));
  const columns = [
    {title: "Activation", cell: drawName},
    {title: "Bytes", number: true, cell: drawBytes},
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
