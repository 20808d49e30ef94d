// One call's partitioned graph, with a panel that explains whichever node is pointed at.

const FATES = {
  kept: {key: "kept", label: "kept", words: "Kept on the device for the backward pass"},
  swapped: {key: "swapped", label: "swapped", words: "Waits on the host for the backward pass"},
  recomputed: {key: "recomputed", label: "recomputed", words: "Made again in the backward pass"},
  in_pieces: {key: "recomputed", label: "in pieces", words: "Made and used up a piece at a time"},
};

const OP_WORDS = new Map([
  ["contract", "product"],
  ["grouped_contract", "experts' product"],
  ["attention_grad", "attention gradient"],
  ["gather", "lookup"],
  ["map", "pointwise"],
  ["reduce", "reduction"],
]);

const COLLECTIVE_WORDS = {
  all_gather: ({dim}) => `Each rank gets the parts of all, joined along ${dim}.`,
  reduce_scatter: ({dim, reduction}) =>
    `Takes the ${reduction} over the ranks, and leaves each its part of ${dim}.`,
  all_reduce: ({reduction}) => `Each rank gets the ${reduction} of what all of them hold.`,
  all_to_all: () => "Each rank sends a different slice to each of the others.",
  permute: () => "Each rank passes its tensor to one other rank.",
};

const STATE_WORDS = {
  weights: "Weights",
  gradients: "Gradients, f32",
  master: "Master copy, f32",
  moments: "Moments, f32",
  average: "Moving average, f32",
};

/**
 * The rounds of a looped product or of a ring become one node, with their `members`. A node joins
 * an earlier one like it if it reads from no other nodes than that does, so no cycle forms.
 */
function foldRounds(nodes, tensors) {
  const producers = new Map(nodes.flatMap((node) => node.gives.map((at) => [at, node])));
  const isInner = (node) => node.gives.some((at) => !tensors[at].shape);
  const sign = ({ops, backward, collective, gives}) =>
    JSON.stringify([ops?.[0], backward, collective, tensors[gives[0]]?.local]);
  const folds = new Map();
  const alike = new Map();
  const visit = (node) => {
    if (folds.has(node)) return folds.get(node);
    const sources = node.reads.map((at) => visit(producers.get(at)));
    const others = alike.get(sign(node)) ?? [];
    const fold =
      others.find(
        (other) => isInner(other) &&
          sources.every((source) => source === other || other.sources.includes(source))) ??
      {sources, members: []};
    if (!fold.members.length && node.ops) alike.set(sign(node), [...others, fold]);
    fold.members.push(node);
    const gather = (key) => fold.members.flatMap((member) => member[key]);
    folds.set(node, Object.assign(fold, node, {reads: gather("reads"), lines: gather("lines")}));
    return fold;
  };
  return [...new Set(nodes.map(visit))];
}

/** A call of a segment, with what each of its nodes and tensors is to that call. */
class Dataflow {
  constructor(plan, call) {
    this.plan = plan;
    this.graph = plan.detail.graph;
    this.call = this.graph.calls[call];
    Object.assign(this, this.graph.segments[this.call.segment]);
    this.nodes = foldRounds(this.nodes, this.tensors);
    this.producers = new Map();
    for (const node of this.nodes)
      for (const at of node.members.flatMap(({gives}) => gives)) this.producers.set(at, node);
    const fates = Object.entries(this.fates[this.call.fates]);
    this.fateOf = new Map(fates.flatMap(([key, list]) => list.map((at) => [at, FATES[key]])));
  }

  /** The one that a port is, or is the gradient of. */
  getParameter({port}) {
    const isOperand = port?.kind === "operand" || port?.kind === "parameter_grad";
    return isOperand ? this.graph.parameters[this.call.parameters[port.index]] : undefined;
  }

  /** What a node hands on in its own pass, by preference. */
  getMainTensor(node) {
    if (node.port) return node.gives[0] ?? node.reads[0];
    const isRead = (at) =>
      this.nodes.some((other) => other.backward === node.backward && other.reads.includes(at));
    const placed = node.gives.filter((at) => this.tensors[at].shape);
    return placed.find(isRead) ?? placed[0] ?? node.gives.find(isRead) ?? node.gives[0];
  }

  getOpWords({ops}) {
    const isMinor = (op) => ["map", "reduce", "reshape", "slice", "pad", "concat"].includes(op) ||
      (op === "gather" && ops[0] !== op && ops.length > 4);
    const usual = ops.at(-1) !== "reduce" && ops.includes("map") ? "map" : ops.at(-1);
    const op = ops.find((one) => !isMinor(one)) ?? usual;
    return OP_WORDS.get(op) ?? op.replaceAll("_", " ");
  }

  getTitle(node) {
    const {port, collective} = node;
    if (collective)
      return `${collective.kind.replaceAll("_", "-")} over ${collective.axes.join(", ")}`;
    const name = this.tensors[this.getMainTensor(node)]?.name;
    if (!port) return name && !name.includes("#") ? name : this.getOpWords(node);
    const operand =
      this.nodes.find((one) => one.port?.kind === "operand" && one.port.index === port.index);
    const source = this.getParameter(node)?.name ?? this.tensors[operand?.gives[0]]?.name;
    const output = port.index ? `output ${port.index + 1}` : "output";
    return {
      operand: source,
      operand_grad: `∇ ${source}`,
      parameter_grad: `∇ ${source}`,
      result: output,
      result_grad: `∇ ${output}`,
      count: "count of terms",
    }[port.kind] ??
      port.kind;
  }

  /** Without the modules that lead up to it. */
  getShortTitle(node) {
    const title = this.getTitle(node);
    if (node.collective) return title;
    const [, sign, name] = title.match(/^(∇ )?(.*)$/s);
    const kept = this.getParameter(node) ? 2 : 1;
    const members = name.split("+").map((member) => member.split(".").slice(-kept));
    const heads = members.slice(0, -1).map(([head]) => `${head}+`);
    return (sign ?? "") + heads.join("") + members.at(-1).join(".");
  }

  getShortName(at) {
    return this.tensors[at].name?.split(".").at(-1) ?? this.getShortTitle(this.producers.get(at));
  }

  /** What a backward node takes from the forward pass, which has no box in its picture. */
  getBorrowed(node) {
    return node.reads.filter((at) => this.producers.get(at).backward !== node.backward);
  }
}

//===------------------------------------------------------------------------------------------===//
// The picture
//===------------------------------------------------------------------------------------------===//



const ruler = el("canvas").getContext("2d");

function measure(text, size) {
  ruler.font = `${size} ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(text).width;
}

function makeBox(flow, node) {
  const at = flow.getMainTensor(node);
  const tensor = flow.tensors[at];
  const fate =
    Object.values(FATES).find((one) => node.gives.some((given) => flow.fateOf.get(given) === one));
  let title = flow.getShortTitle(node);
  const parts = [];
  if (node.ops && !node.collective) {
    const words = flow.getOpWords(node);
    const partners = flow.getBorrowed(node);
    // The work after a product often goes by the product's name.
    const isNamesake = (source) =>
      source.flops && source !== node && flow.getShortTitle(source).includes(title);
    if (title !== words && !node.flops && node.sources.some(isNamesake))
      title = `${words} on ${title}`;
    else if (title !== words)
      parts.push(words);
    else if (node.flops && partners.length === 1)
      title = `× ${flow.getShortName(partners[0])}`;
  }
  if (node.collective)
    parts.push(formatBytes(node.collective.bytes));
  else if (tensor)
    parts.push(formatShape(tensor.local));
  const head = clipText(title, 32) + (node.members.length > 1 ? ` ×${node.members.length}` : "");
  const line = clipText(parts.join(" "), 36);
  const glyph =
    tensor?.split && !node.collective ? 5 * tensor.split.length + (tensor.sum ? 14 : 5) : 0;
  const badge = fate ? measure(fate.label, "10px") + 18 : 0;
  const width =
    Math.ceil(Math.max(measure(head, "560 12px") + badge, measure(line, "11px") + glyph)) + 22;
  return {node, tensor, fate, head, line, glyph, width: width + 12 * !!node.collective, height: 38};
}

/** A slot for each dimension, of which a split one is partly filled; and Σ for a partial sum. */
function drawGlyph({split, sum}, x) {
  const slot = (axes, dim) => {
    const place = {x: x + 5 * dim, y: 23, width: 4};
    const axis = axes.findLast((one) => one !== "mb");
    return [
      svg("rect.slot", {...place, height: 10, class: axes.length ? "cut" : null}),
      axes.length > 0 && svg("rect", {...place, height: 4, fill: color(axis)}),
    ];
  };
  return [split.map(slot), sum && svg("text.sum", {x: x + 5 * split.length + 1, y: 32}, "Σ")];
}

function drawBox(flow, {node, tensor, fate, head, line, glyph, x, y, width, height}) {
  const {collective, port} = node;
  const kind = collective     ? "collective"
    : flow.getParameter(node) ? "parameter"
    : port                    ? "port"
                              : "op";
  const left = collective ? 16 : 10;
  return svg(
    `g.node.${kind}`,
    {
      transform: `translate(${x - width / 2} ${y - height / 2})`,
      style: collective && {"--axis": color(collective.axes.at(-1))},
      class: node.flops ? "heavy" : null,
      role: "button",
      "aria-label": `${flow.getTitle(node)}, ${line}`,
      "data-node": flow.nodes.indexOf(node),
    },
    svg("rect.frame", {width, height, rx: collective ? height / 2 : 4}),
    svg("text.title", {x: left, y: 16}, head),
    glyph > 0 && drawGlyph(tensor, left),
    svg("text", {x: left + glyph, y: 32}, line),
    fate &&
      [
        svg("circle", {cx: width - left - 2, cy: 12, r: 3.5, fill: color(fate.key)}),
        svg("text.fate", {x: width - left - 9, y: 15.5}, fate.label),
      ],
  );
}

function drawPass(flow, isBackward) {
  const isRead = (node) =>
    flow.nodes.some((other) => other.backward === isBackward && other.sources.includes(node));
  const nodes = flow.nodes.filter(
    (node) => node.backward === isBackward && (node.ops || node.reads.length || isRead(node)));
  if (!nodes.length) return el("p.empty", "No gradient flows through this segment.");
  const boxes = new Map(nodes.map((node) => [node, makeBox(flow, node)]));
  const edges = nodes.flatMap((node) => {
    const sources = new Set(node.reads.map((at) => boxes.get(flow.producers.get(at))));
    return [...sources]
      .filter((from) => from && from.node !== node)
      .map((from) => ({from, to: boxes.get(node)}));
  });
  const size = layOutGraph([...boxes.values()], edges);
  const [width, height] = [size.width + 8, size.height + 8];
  const drawEdge = ({from, to, path}) => svg("path.edge", {
    d: path,
    "data-ends": [from, to].map((box) => flow.nodes.indexOf(box.node)).join(" "),
  });
  const inOrder = [...boxes.values()].sort((a, b) => a.y - b.y || a.x - b.x);
  const head = {viewBox: "0 0 6 6", refX: 6, refY: 3, markerUnits: "userSpaceOnUse", orient: 90};
  return svg(
    "svg",
    {
      viewBox: `-4 -4 ${width} ${height}`,
      style: {maxWidth: `${width}px`, minWidth: `${0.72 * width}px`},
      role: "group",
      "aria-label": "The dataflow. Arrow keys move between its nodes.",
    },
    svg(
      "marker", {id: "arrowhead", markerWidth: 6, markerHeight: 6, ...head},
      svg("path", {d: "M0 0L6 3L0 6z"})),
    edges.map(drawEdge),
    inOrder.map((box) => drawBox(flow, box)),
  );
}

//===------------------------------------------------------------------------------------------===//
// The panel
//===------------------------------------------------------------------------------------------===//

function explainTensor(flow, at, label) {
  const tensor = flow.tensors[at];
  const fate = flow.fateOf.get(at);
  return el(
    "div.tensor",
    el("h4", label, tensor.name && el("code", tensor.name)),
    describeTensor(tensor, flow.graph.axes),
    fate && el("p.fate", swatch(fate.key), fate.words),
  );
}

function explainCollective(flow, node) {
  const {collective} = node;
  // A reshape that is folded in numbers the dimensions otherwise.
  const dim = node.ops.length === 1 ? `dimension ${collective.dim}` : "one dimension";
  const [before] = node.members.at(-1).reads;
  const axes = flow.plan.detail.mesh?.axes.filter((axis) => collective.axes.includes(axis.name));
  const link = axes?.some((axis) => axis.link === "inter_node") ? "between nodes" : "inside a node";
  const isRepeated = flow.fateOf.get(node.gives[0]) === FATES.recomputed;
  return [
    el("p", COLLECTIVE_WORDS[collective.kind]({...collective, dim})),
    facts([
      ["Pass",
       node.backward  ? "backward"
         : isRepeated ? "forward, and again backward"
                      : "forward"],
      ["Ranks", [spellAxes(collective.axes, flow.graph.axes), axes && `, ${link}`]],
      ["Size", [figure(collective, "bytes", "bytes"), " on its larger side"]],
      ["Time", [figure(collective, "seconds", "seconds"), " predicted, if alone"]],
    ]),
    explainTensor(flow, flow.getMainTensor(node), "After"),
    before !== undefined && explainTensor(flow, before, "Before"),
  ];
}

function explainState({graph}, parameter) {
  const {role, held} = graph.states[parameter.state];
  const place = ({over, host}) =>
    (over.length ? `cut again over ${spellAxes(over, graph.axes)}` : "as above") +
    (host ? ", on the host" : "");
  const parts = ({over}) => over.reduce((product, axis) => product * graph.axes[axis], 1);
  const row = (one) =>
    [el(
       "span.faint",
       role === "buffer" && one.what === "gradients" ? "Changes, f32" : STATE_WORDS[one.what]),
     el("span", drawCutBar(parts(one), one.over[0] ?? "line")),
     el("span", figure(one, "bytes", "bytes"), `, ${place(one)}`),
  ];
  return el(
    "div.tensor", el("h4", "Between calls, a rank holds", role !== "trained" && el("code", role)),
    el("div.sharding.state", held.map(row)));
}

function explainOps(flow, node) {
  const counts = new Map();
  for (const op of node.ops) counts.set(op, (counts.get(op) ?? 0) + 1);
  const ops = [...counts].map(([op, count]) => (count > 1 ? `${op} ×${count}` : op));
  const describe = (at) => {
    const fate = flow.fateOf.get(at);
    const name = flow.tensors[at].name ?? flow.getShortName(at);
    return fate ? `${name} (${fate.label})` : name;
  };
  const borrowed = [...new Set(flow.getBorrowed(node).map(describe))];
  const main = flow.getMainTensor(node);
  return [
    facts([
      ["Ops", ops.join(", ")],
      node.flops && ["Work", formatRate(node.flops).replace("B/s", "FLOP")],
      borrowed.length > 0 && ["Also reads", borrowed.join(", ")],
    ]),
    node.gives.toSorted((a, b) => (b === main) - (a === main))
      .map((at) => explainTensor(flow, at, "Gives")),
  ];
}

function explainNode(flow, node) {
  const parameter = flow.getParameter(node);
  const at = flow.getMainTensor(node);
  const {segment} = flow.call;
  const link =
    flow.plan.detail.ir?.[segment] &&
    el(
      "a",
      {href: `#ir-${segment}-${node.lines[0]}`, onclick: () => announce("ir", {segment, ...node})},
      `IR line ${node.lines[0]}`,
    );
  return [
    el("h3", el("span", flow.getTitle(node)), link),
    node.members.length > 1 && el("p", `It runs ${node.members.length} times; this is the last.`),
    node.collective ? explainCollective(flow, node)
      : node.ops ? explainOps(flow, node)
                 : at !== undefined && explainTensor(flow, at, parameter ? "In a call" : "Tensor"),
    parameter && explainState(flow, parameter),
  ];
}

//===------------------------------------------------------------------------------------------===//
// The view
//===------------------------------------------------------------------------------------------===//

/** Pointing at a node shows it in the panel; clicking or an arrow key leaves it there. */
function drawExplorer(flow, isBackward) {
  const picture = el("div.picture", drawPass(flow, isBackward));
  const panel = el("aside.panel", {"aria-live": "polite"});
  const shapes = [...picture.querySelectorAll(".node")];
  let [chosen, shown] = [];
  const show = (shape) => {
    if (shape === shown) return;
    shown = shape;
    setChildren(panel, explainNode(flow, flow.nodes[shape.dataset.node]));
    for (const edge of picture.querySelectorAll(".edge"))
      edge.classList.toggle("lit", edge.dataset.ends.split(" ").includes(shape.dataset.node));
  };
  const choose = (shape) => {
    chosen = shape;
    for (const other of shapes) {
      other.setAttribute("aria-pressed", other === shape);
      other.setAttribute("tabindex", other === shape ? 0 : -1);
    }
    show(shape);
  };
  for (const [index, shape] of shapes.entries()) {
    shape.addEventListener("pointerenter", () => show(shape));
    shape.addEventListener("pointerleave", () => show(chosen));
    shape.addEventListener("click", () => {
      choose(shape);
      panel.classList.add("sought");
    });
    shape.addEventListener("keydown", (event) => {
      const step = {ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1}[event.key];
      if (!shapes[index + step]) return;
      event.preventDefault();
      choose(shapes[index + step]);
      chosen.focus();
    });
  }
  if (!shapes.length) return picture;
  choose(picture.querySelector(".collective") ?? picture.querySelector(".heavy") ?? shapes[0]);
  queueMicrotask(() => (picture.scrollLeft = (picture.scrollWidth - picture.clientWidth) / 2));
  return el("div.explorer", picture, panel);
}

function drawLede(flow, call, numbers) {
  const placement = flow.plan.placements[call];
  const total = (fate) =>
    (flow.fates[flow.call.fates][fate] ?? []).reduce((sum, at) => sum + flow.tensors[at].bytes, 0);
  const isRepeated = (node) => flow.fateOf.get(node.gives[0]) === FATES.recomputed;
  const collectives = flow.nodes.flatMap((node) => node.members).filter((node) => node.collective);
  const forward = collectives.filter((node) => !node.backward);
  const backward = collectives.length - forward.length + forward.filter(isRepeated).length;
  return el(
    "p.lede",
    el("b", placement.segment),
    numbers[call] && ` of ${nameCalls(numbers, call)}`,
    flow.plan.stages.length > 1 && `, on stage ${placement.stage},`,
    collectives.length
      ? ` runs ${formatCount(forward.length, "collective")} forward and ${backward} backward.`
      : " runs no collective of its own.",
    ` For each micro-batch it keeps ${total("kept") ? formatBytes(total("kept")) : "nothing"}`,
    total("swapped") > 0 && ` and swaps ${formatBytes(total("swapped"))}`,
    ".",
  );
}

/** The segments, and those calls of the chosen one that differ in what they keep. */
function drawPickers(plan, chosen, numbers) {
  const {calls} = plan.detail.graph;
  const {segment, fates} = calls[chosen];
  const choose = (test) => announce("call", {call: calls.findIndex(test)});
  const kinds = [];
  for (const [index, call] of calls.entries())
    if (call.segment === segment) (kinds[call.fates] ??= []).push(index);
  const nameKind = ([first, ...others], value) => ({
    value,
    label: nameCalls(numbers, first) + (others.length ? ` and ${others.length} more` : ""),
  });
  return [
    picker(
      "Segment", plan.segments.map(({name}, value) => ({value, label: name})), segment,
      (value) => choose((call) => call.segment === value)),
    kinds.length > 1 &&
      picker(
        "As in", kinds.map(nameKind), fates,
        (value) => choose((call) => call.segment === segment && call.fates === value)),
  ];
}

/** The first call of the segment that runs the most products in a step. */
function findBusiestCall({calls, segments}) {
  const work = segments.map(() => 0);
  for (const {segment} of calls)
    for (const node of segments[segment]?.nodes ?? []) work[segment] += node.flops ? 1 : 1e-3;
  return calls.findIndex((call) => work[call.segment] === Math.max(...work));
}

registerView({
  kind: "plan",
  id: "dataflow",
  title: "Dataflow",
  note: "one call as one rank runs it, from the partitioned IR",
  order: 31,
  when: (plan) => plan.detail?.graph,
  draw(body, plan) {
    const {graph} = plan.detail;
    const numbers = numberCalls(graph);
    let isBackward = false;
    listen("call", ({call, isSought}) => {
      const flow = graph.segments[graph.calls[call].segment] && new Dataflow(plan, call);
      const omitted = "The model has so many distinct segments that the plan leaves this one out.";
      const content = el("div", flow ? drawExplorer(flow, isBackward) : el("p.empty", omitted));
      const passes = [{value: false, label: "forward"}, {value: true, label: "backward"}];
      const turn = (value) => setChildren(content, drawExplorer(flow, (isBackward = value)));
      const controls = () => [...body.querySelectorAll(".toolbar :is(button, select)")];
      const focused = controls().indexOf(document.activeElement);
      setChildren(
        body,
        flow && drawLede(flow, call, numbers),
        el(
          "div.toolbar", drawPickers(plan, call, numbers),
          flow && picker("Pass", passes, isBackward, turn)),
        content,
        flow &&
          el(
            "p.note",
            "A node's small bars are its tensor's dimensions: one that is split is partly filled, " +
              "in its axis's colour, and Σ marks a partial sum. Shapes are a rank's. ∇ is a gradient."),
      );
      controls()[focused]?.focus();
      const {top} = body.getBoundingClientRect();
      if (isSought && top > innerHeight * 0.7)
        scrollBy({top: top - innerHeight / 2, behavior: "smooth"});
    });
    // The views that follow this one are not yet listening.
    queueMicrotask(() => announce("call", {call: findBusiestCall(graph), isFirst: true}));
  },
});
