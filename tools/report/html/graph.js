// The model's calls, cut into stages and chunks, and what passes between those.

/** The consecutive calls of each chunk of each stage, in the model's order. */
function findParts(placements) {
  const parts = [];
  for (const [call, {stage, chunk}] of placements.entries()) {
    if (parts.at(-1)?.stage !== stage || parts.at(-1).chunk !== chunk)
      parts.push({stage, chunk, calls: []});
    parts.at(-1).calls.push(call);
  }
  return parts;
}

/** Runs of blocks that call the same segments. A block is a list of calls. */
function foldBlocks(calls, graph, getBlock) {
  const blocks = [];
  for (const call of calls) {
    if (!blocks.length || getBlock(blocks.at(-1)[0]) !== getBlock(call)) blocks.push([]);
    blocks.at(-1).push(call);
  }
  const spell = (block) => block.map((call) => graph.calls[call].segment).join();
  const runs = [];
  for (const block of blocks) {
    if (!runs.length || spell(runs.at(-1)[0]) !== spell(block)) runs.push([]);
    runs.at(-1).push(block);
  }
  return runs;
}

/** A period may start in the middle of what the model calls a layer; its own numbers go first. */
function foldCalls(calls, {graph, numbers}) {
  const byPeriod = foldBlocks(calls, graph, (call) => graph.calls[call].block);
  const byNumber = foldBlocks(calls, graph, (call) => nameCalls(numbers, call));
  const count = (runs) => runs.reduce((sum, [block]) => sum + block.length, 0);
  return count(byNumber) <= count(byPeriod) ? byNumber : byPeriod;
}

/** The parameters that calls on several stages use. */
function findTies({plan, graph}) {
  const users = graph.parameters.map(() => []);
  for (const [index, call] of graph.calls.entries())
    for (const parameter of call.parameters) users[parameter]?.push(index);
  return users
    .map((calls, index) => ({
           parameter: graph.parameters[index],
           calls,
           stages: [...new Set(calls.map((call) => plan.placements[call].stage))],
         }))
    .filter(({stages}) => stages.length > 1);
}

function nameCall({plan, numbers}, call) {
  const {segment} = plan.placements[call];
  return numbers[call] ? `${segment} of ${nameCalls(numbers, call)}` : segment;
}

function describeCalls(model, calls) {
  const placements = calls.map((call) => model.plan.placements[call]);
  const {segment, stage, chunk} = placements[0];
  return tooltipCard(
    `${segment}, ${nameCalls(model.numbers, calls[0], calls.at(-1))}`,
    [
      ["Stage", model.plan.layout.chunks > 1 ? `${stage}, chunk ${chunk}` : stage],
      ["Memory", separated(tallySavings(placements), "; ")],
    ],
    "Select it to see its dataflow.",
  );
}

function getColorKey(placement) {
  return listSavings(placement)[0]?.key ?? "kept";
}

function tallySavings(placements) {
  const counts = new Map();
  for (const {key, label} of placements.flatMap(listSavings))
    counts.set(label, {key, count: (counts.get(label)?.count ?? 0) + 1});
  const share = (count) =>
    (count < placements.length ? ` in ${count} of ${placements.length}` : "");
  const spell = ([label, {key, count}]) => el("span.saving", swatch(key), label + share(count));
  return counts.size ? [...counts].map(spell) : [el("span.saving", swatch("kept"), "keeps")];
}

function describeEdge(model, edge) {
  const [from, to] = [edge.from, edge.to].map((call) => model.plan.placements[call].stage);
  const way = from === to ? `It stays on stage ${from}.`
                          : `For each micro-batch, each rank of stage ${from} sends its part to ` +
      `its peer in stage ${to}${edge.gradient ? ", and later gets its gradient back" : ""}.`;
  return [
    el("div.tooltip-title", edge.tensor.name),
    el("p", `From ${nameCall(model, edge.from)} to ${nameCall(model, edge.to)}. ${way}`),
    describeTensor(edge.tensor, model.graph.axes),
  ];
}

function describeTie({graph}, {parameter, stages}) {
  const {role, tensor} = graph.states[parameter.state];
  const sum = role === "trained" ? " Their gradients are summed once a step." : "";
  return [
    el("div.tooltip-title", parameter.name),
    el("p", `Stages ${stages.join(", ")} each hold a copy.${sum}`),
    describeTensor(tensor, graph.axes),
  ];
}

//===------------------------------------------------------------------------------------------===//
// The ribbon: the calls in order, with skips above and tied weights below
//===------------------------------------------------------------------------------------------===//

function drawRibbon(model, width) {
  const {plan, graph, parts, skips, ties} = model;
  const gap = Math.min(10, width / 8 / parts.length);
  const step = (width - gap * (parts.length - 1)) / graph.calls.length;
  const lefts = parts.flatMap((part, at) => part.calls.map((call) => call * step + at * gap));
  const top = skips.length ? 52 : 2;
  const bottom = top + 22;
  const arc = (kind, from, to, y, most, describe) => {
    const [start, end] = [from, to].map((call) => lefts[call] + step / 2);
    const bend = y + most * (0.3 + (0.7 * (end - start)) / width);
    const d = `M${start} ${y}C${start} ${bend} ${end} ${bend} ${end} ${y}`;
    const shape = svg(`g.arc.${kind}`, svg("path", {d}), svg("path.target", {d}));
    return tooltip(shape, describe, {focusable: false});
  };
  const drawCall = (placement, call) => {
    const cell = {x: lefts[call], y: top, width: step > 3 ? step - 1 : step, height: bottom - top};
    const shape = svg(
      "g.call",
      {"data-call": call, onclick: () => announce("call", {call, isSought: true})},
      svg("rect.cell", cell),
      step > 48 &&
        svg(
          "text", {x: lefts[call] + 6, y: top + 15},
          clipText(placement.segment, Math.floor((step - 10) / 6.2))),
    );
    return tooltip(shape, () => describeCalls(model, [call]), {focusable: false});
  };
  const labelPart = ({stage, chunk, calls}, at) => {
    const place = {x: lefts[calls[0]], y: bottom + 14};
    if (width / parts.length < 20) {
      const startsChunk = chunk !== parts[at - 1]?.chunk && width / (parts.at(-1).chunk + 1) > 56;
      return plan.layout.chunks > 1 && startsChunk && svg("text", place, `chunk ${chunk}`);
    }
    const room = calls.length * step + gap;
    const text = calls[0] === 0 && room > 48 || width / parts.length > 120 && room > 64
      ? `stage ${stage}`
      : String(stage);
    return room > 7 * text.length + 2 && svg("text", place, text);
  };
  return svg(
    "svg",
    {
      width,
      height: bottom +
        (ties.length          ? 52
           : parts.length > 1 ? 18
                              : 2),
      role: "img",
      "aria-label": "The calls in order"
    },
    skips.map((edge) => arc("skip", edge.from, edge.to, top, -64, () => describeEdge(model, edge))),
    ties.map(
      (tie) =>
        arc("tie", tie.calls[0], tie.calls.at(-1), bottom, 64, () => describeTie(model, tie))),
    plan.placements.map(drawCall),
    parts.length > 1 && parts.map(labelPart),
  );
}

function drawLegend({plan, skips, ties}) {
  const labels = {
    kept: "keeps its activations",
    recomputed: "recomputes",
    swapped: "swaps",
    optimizer: "offloads state",
  };
  const used = new Set(plan.placements.map(getColorKey));
  const list = legend([...used].map((key) => ({key, label: labels[key]})));
  const line = (kind, label) => el("li", el(`i.line.${kind}`), label);
  list.prepend(el("li", "A call"));
  if (skips.length) list.append(line("skip", "skip connection"));
  if (ties.length) list.append(line("tie", "tied weight"));
  return list;
}

//===------------------------------------------------------------------------------------------===//
// Stages
//===------------------------------------------------------------------------------------------===//

/** One button for `calls`, which are of one segment. */
function drawSegmentButton(model, calls) {
  const placements = calls.map((call) => model.plan.placements[call]);
  const keys = new Set(placements.map(getColorKey));
  const button = el(
    "button.segment",
    {
      type: "button",
      "data-calls": calls.join(" "),
      onclick: () => announce("call", {call: calls[0], isSought: true}),
    },
    [...keys].map((key) => swatch(key)),
    placements[0].segment,
  );
  return tooltip(button, () => describeCalls(model, calls));
}

function drawRun(model, blocks) {
  const [first, last] = [blocks[0][0], blocks.at(-1).at(-1)];
  const isNamed = blocks.length > 1 || model.numbers[first];
  const run = el(
    "div.run",
    {class: blocks.length > 1 ? "folded" : null},
    isNamed && el("span.range", nameCalls(model.numbers, first, last)),
    el(
      "span.block",
      blocks[0].map((_, at) => drawSegmentButton(model, blocks.map((block) => block[at])))),
  );
  if (blocks.length === 1) return run;
  const unfolded = el("div.unfolded", {hidden: ""});
  const toggle = () => {
    if (!unfolded.hasChildNodes())
      setChildren(unfolded, blocks.map((block) => drawRun(model, [block])));
    unfolded.hidden = !unfolded.hidden;
    button.setAttribute("aria-expanded", !unfolded.hidden);
    markChosen(model);
  };
  const button = el(
    "button.repeats",
    {type: "button", "aria-expanded": "false", title: "Show each repeat", onclick: toggle},
    `×${blocks.length}`,
  );
  run.append(button);
  return [run, unfolded];
}

function drawPart(model, {stage, calls}) {
  const stageOf = (edge) => model.plan.placements[edge.to].stage;
  const drawSend = (edge) => tooltip(
    el("span.send", figure(edge.tensor, "bytes", "bytes"), ` → stage ${stageOf(edge)}`),
    () => describeEdge(model, edge),
  );
  const isSent = (edge) => calls.includes(edge.from) && stageOf(edge) !== stage;
  return el(
    "div.part",
    foldCalls(calls, model).map((blocks) => drawRun(model, blocks)),
    el("div.sends", model.graph.edges.filter(isSent).map(drawSend)),
  );
}

function drawStages(model) {
  const {plan, parts} = model;
  if (parts.length === 1) return drawPart(model, parts[0]);
  const chunks = 1 + Math.max(...parts.map((part) => part.chunk));
  const cells = plan.stages.map(() => Array.from({length: chunks}, () => el("div.part")));
  for (const part of parts) cells[part.stage][part.chunk] = drawPart(model, part);
  return el(
    "div.stages.scrolls",
    {class: chunks > 1 ? "has-chunks" : null, style: {"--chunks": chunks}},
    chunks > 1 && [el("div.head"), cells[0].map((_, chunk) => el("div.head", `chunk ${chunk}`))],
    cells.map((row, stage) => [el("div.stage", `stage ${stage}`), row]),
  );
}

function markChosen({body, chosen}) {
  for (const button of body.querySelectorAll("[data-calls]"))
    button.setAttribute("aria-pressed", button.dataset.calls.split(" ").includes(String(chosen)));
  for (const cell of body.querySelectorAll("[data-call]"))
    cell.classList.toggle("chosen", cell.dataset.call === String(chosen));
}

/** What the ribbon's arcs show, for a keyboard and for reading. */
function listCrossings(model) {
  const {plan, graph, skips, ties} = model;
  const place = (call) => `${nameCall(model, call)} on stage ${plan.placements[call].stage}`;
  const rows = [
    ...skips.map((edge) => ({
                   kind: "skip",
                   name: tooltip(el("span", edge.tensor.name), () => describeEdge(model, edge)),
                   way: `${place(edge.from)} → ${place(edge.to)}`,
                   tensor: edge.tensor,
                 })),
    ...ties.map((tie) => ({
                  kind: "tied weight",
                  name: tooltip(el("span", tie.parameter.name), () => describeTie(model, tie)),
                  way: `stages ${tie.stages.join(", ")}`,
                  tensor: graph.states[tie.parameter.state].tensor,
                })),
  ];
  const columns = [
    {title: "Kind", cell: (row) => row.kind},
    {title: "Tensor", cell: (row) => row.name},
    {title: "Between", cell: (row) => row.way},
    {title: "On a rank", cell: (row) => figure(row.tensor, "bytes", "bytes"), number: true},
  ];
  const summary = el("summary", "Skip connections and tied weights");
  return rows.length > 0 &&
    el("details", {open: rows.length <= 4 && ""}, summary, table(columns, rows));
}

function drawLede({plan, graph, parts, skips, ties}) {
  const stageOf = (call) => plan.placements[call].stage;
  const crosses = (edge) => stageOf(edge.from) !== stageOf(edge.to);
  const stages = plan.stages.length;
  const cut = parts.length > stages ? `dealt to ${stages} stages in ${parts.length} chunks`
    : stages > 1 ? `cut into ${stages} stages`
                 : "in one stage";
  const crossing = skips.filter(crosses).length;
  const others = [
    crossing > 0 && formatCount(crossing, "skip connection"),
    ties.length > 0 && formatCount(ties.length, "tied weight"),
  ].filter(Boolean);
  return el(
    "p.lede",
    `The model is ${formatCount(graph.calls.length, "call")} of ` +
      `${formatCount(graph.segments.length, "distinct segment")}, ${cut}.`,
    others.length > 0 &&
      ` ${others.join(" and ")} cross${crossing + ties.length > 1 ? "" : "es"} stages.`,
  );
}

registerView({
  kind: "plan",
  id: "graph",
  title: "Model",
  note: "sizes are of one micro-batch on one rank",
  order: 30,
  draw(body, plan) {
    const graph = plan.detail?.graph;
    if (!graph) return setChildren(body, missingDetail("graph"));
    const model = {
      body,
      plan,
      graph,
      numbers: numberCalls(graph),
      parts: findParts(plan.placements),
      skips: graph.edges.filter((edge) => edge.to > edge.from + 1),
      ties: findTies({plan, graph}),
    };
    const hasArcs = model.skips.length + model.ties.length > 0;
    const ribbon = el("div.ribbon", {hidden: !hasArcs && ""});
    setChildren(
      body, drawLede(model), ribbon, drawStages(model), drawLegend(model), listCrossings(model));
    responsive(ribbon, (width) => {
      setChildren(ribbon, drawRibbon(model, width));
      markChosen(model);
    });
    listen("call", ({call}) => markChosen(Object.assign(model, {chosen: call})));
  },
});
