// One pass of a call, as boxes and edges.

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
