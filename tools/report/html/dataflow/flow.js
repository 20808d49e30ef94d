// The nodes and tensors of one call, and what each is to it.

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
