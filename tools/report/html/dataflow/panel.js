// What the panel says of a node.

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
