// The devices in their nodes, coloured by an axis of the mesh, and the links between them.

const LINK_NAMES = {
  nvlink: "NVLink",
  pcie: "PCIe",
  network: "network",
  shared_memory: "shared memory"
};

function getCoordinate(rank, {stride, size}) {
  return Math.floor(rank / stride) % size;
}

/** The ranks that differ from `rank` along `axis` alone, and itself. */
function listPeers(rank, axis) {
  const first = rank - getCoordinate(rank, axis) * axis.stride;
  return Array.from({length: axis.size}, (_, place) => first + place * axis.stride);
}

function describeLink(link) {
  return [`${LINK_NAMES[link.kind]}, `, figure(link, "bandwidth", "rate")];
}

/** The largest cells with which all nodes fit `width` and a modest height. */
function arrange({ranks, node_size: nodeSize}, width) {
  const nodes = Math.ceil(ranks / nodeSize);
  const columns = Math.min(nodeSize, 8);
  for (let cell = 56;; --cell) {
    const pad = cell >= 12 ? 3 : 0;
    const label = cell >= 18 ? 16 : 0;
    const gap = Math.max(2, Math.round(cell / 2.5));
    const box = {
      width: columns * cell + 2 * pad,
      height: Math.ceil(nodeSize / columns) * cell + 2 * pad,
    };
    const pitch = {x: box.width + gap, y: box.height + label + (cell < 6 ? 1 : gap)};
    const most = Math.min(nodes, Math.floor((width + gap) / pitch.x));
    // Rows of a divisor of the nodes line the axes up.
    let across = Math.max(most, 1);
    while (nodes % across) --across;
    if (2 * across <= most) across = most;
    const height = Math.ceil(nodes / across) * pitch.y;
    if (cell > 2 && (most === 0 || height > 480)) continue;
    // Cells too small for a label are stretched over the width.
    const zoom = cell < 6 ? Math.min(Math.max(width / (across * pitch.x - gap), 1), 1.5) : 1;
    return {
      nodes,
      nodeSize,
      columns,
      cell,
      pad,
      label,
      box,
      pitch,
      across,
      zoom,
      height: height * zoom
    };
  }
}

function locateNode({across, pitch, label}, node) {
  return [(node % across) * pitch.x, Math.floor(node / across) * pitch.y + label];
}

function locateRank(grid, rank) {
  const {nodeSize, columns, cell, pad} = grid;
  const [x, y] = locateNode(grid, Math.floor(rank / nodeSize));
  const slot = rank % nodeSize;
  return [x + pad + (slot % columns) * cell, y + pad + Math.floor(slot / columns) * cell];
}

/** The rank nearest to a point in its node, so that gaps do not flicker; or null. */
function findRank(grid, ranks, x, y) {
  const {nodeSize, columns, cell, pad, pitch, across} = grid;
  const node = Math.floor(y / pitch.y) * across + Math.floor(x / pitch.x);
  const [left, top] = locateNode(grid, node);
  const index = (offset, count) =>
    Math.min(Math.max(Math.floor((offset - pad) / cell), 0), count - 1);
  const slot = index(y - top, Math.ceil(nodeSize / columns)) * columns + index(x - left, columns);
  const rank = node * nodeSize + slot;
  return x < across * pitch.x && slot < nodeSize && rank >= 0 && rank < ranks ? rank : null;
}

const HUES = ["blue", "orange", "green", "pink", "sky", "vermilion", "yellow", "wine"];

/** A hue for each coordinate of a short axis. Along a long one shades rise, and alternate. */
function getTint(coordinate, {name, size}) {
  if (size <= HUES.length) return [HUES[coordinate], 0.5];
  return [name, (0.14 + (0.66 * coordinate) / (size - 1)) * (coordinate % 2 ? 0.62 : 1)];
}

/** With a `rank`, its peers stand out in their axes' colours. */
function paint(canvas, mesh, grid, inks, axis, rank) {
  const {cell, box} = grid;
  const pen = canvas.getContext("2d");
  pen.reset();
  const scale = (grid.zoom * canvas.width) / grid.width;
  pen.scale(scale, scale);
  pen.textBaseline = "middle";
  const setFont = (size) => (pen.font = `${size}px ${inks.font}`);
  setFont(11);
  for (let node = 0; grid.pad && node < grid.nodes; ++node) {
    const [x, y] = locateNode(grid, node);
    pen.strokeStyle = inks["line-strong"];
    pen.strokeRect(x + 0.5, y + 0.5, box.width - 1, box.height - 1);
    pen.fillStyle = inks["ink-faint"];
    if (grid.label) pen.fillText(`node ${node}`, x, y - 7);
  }
  pen.textAlign = "center";
  setFont(Math.min(12, cell * 0.55));
  const side = cell > 3 ? cell - 1 : cell;
  const fill = (device, ink, shade, text, textInk = "ink") => {
    const [x, y] = locateRank(grid, device);
    pen.globalAlpha = shade;
    pen.fillStyle = inks[ink];
    pen.fillRect(x, y, side, side);
    if (cell < 14 || text === undefined) return;
    pen.globalAlpha = 1;
    pen.fillStyle = inks[textInk];
    pen.fillText(text, x + side / 2, y + side / 2 + 0.5, side - 2);
  };
  for (let device = 0; device < mesh.ranks; ++device) {
    const coordinate = axis ? getCoordinate(device, axis) : 0;

    if (rank === null)
      fill(device, ...(axis ? getTint(coordinate, axis) : ["line", 1]), coordinate);
    else
      fill(device, "line", 0.7);
  }
  if (rank === null) return;
  for (const along of mesh.axes)
    for (const peer of listPeers(rank, along)) fill(peer, along.name, 1, along.name, "black");
  fill(rank, "ink", 1, "•", "paper");
  const [x, y] = locateRank(grid, rank);
  pen.strokeStyle = inks.ink;
  if (cell < 14) pen.strokeRect(x - 3.5, y - 3.5, side + 7, side + 7);
}

/** The node of `rank` close up: its devices, the link between them, and that to other nodes. */
function drawNode({cluster, detail: {mesh}}, rank) {
  const node = Math.floor(rank / mesh.node_size);
  const first = rank - ((rank % mesh.node_size) % 8);
  const end = Math.min(first + 8, (node + 1) * mesh.node_size, mesh.ranks);
  const ranks = Array.from({length: end - first}, (_, slot) => first + slot);
  const drawDevice = (device) => {
    const axis = mesh.axes.find((one) => listPeers(rank, one).includes(device));
    const isOwn = device === rank;
    const style = {"--fill": color(isOwn ? "ink" : axis?.name ?? "line")};
    return el("span.device", {style, class: isOwn ? "own" : null}, device);
  };
  return el(
    "div.close-up",
    mesh.ranks > 1 && el("div.link.inside", describeLink(cluster.intra_node)),
    el("div.devices", ranks.map(drawDevice)),
    mesh.ranks > mesh.node_size &&
      el("div.link.outside", describeLink(cluster.inter_node), " a device, to other nodes"),
  );
}

function describeRank(plan, rank) {
  const {mesh} = plan.detail;
  const pipeline = mesh.axes.find((axis) => axis.name === "pp");
  const spellPeers = (axis) => {
    const peers = listPeers(rank, axis);
    return (peers.length > 4 ? [peers[0], peers[1], "…", peers.at(-1)] : peers).join(", ");
  };
  const place = `node ${Math.floor(rank / mesh.node_size)}, device ${rank % mesh.node_size}, ` +
    `stage ${pipeline ? getCoordinate(rank, pipeline) : 0}`;
  const columns = [
    {title: "Axis", cell: (axis) => axisChip(axis.name)},
    {title: "Coordinate", cell: (axis) => el("span.coordinate", getCoordinate(rank, axis))},
    {title: "Its group's ranks", cell: spellPeers},
  ];
  return [
    el("h3", `Rank ${rank}`, el("span.note", place)),
    drawNode(plan, rank),
    mesh.axes.length > 0 && table(columns, mesh.axes),
  ];
}

function drawAxisTable({cluster, detail: {mesh}}) {
  const where = ({size, together}) => together === size ? "in one node"
    : together === 1                                    ? "across nodes"
                     : `across nodes, ${together} or more to a node`;
  const count = (key) => (axis) => figure(axis, key, "integer");
  const columns = [
    {
      title: "Axis, outermost first",
      cell: ({name}) => [axisChip(name), ` ${AXIS_NAMES.get(name)}`]
    },
    {title: "Ranks", cell: count("size"), number: true},
    {title: "Stride", cell: count("stride"), number: true},
    {title: "A group lies", cell: where},
    {
      title: "Slowest link, each way for a device",
      cell: (axis) => describeLink(cluster[axis.link])
    },
  ];
  return table(columns, mesh.axes);
}

function drawLede({cluster, detail: {mesh}}) {
  const crossing = (link, inside) => {
    const axes = mesh.axes.filter((axis) => axis.link === link).map((axis) => el("b", axis.name));
    const verb =
      (inside ? ["stays on", "stay on"] : ["crosses the", "cross the"])[+(axes.length > 1)];
    return axes.length > 0 && [separated(axes, ", "), ` ${verb} ${LINK_NAMES[cluster[link].kind]}`];
  };
  const links = separated([crossing("intra_node", true), crossing("inter_node", false)], "; ");
  return el(
    "p.lede",
    counted(mesh, "ranks", "rank"),
    ` on ${formatCount(Math.ceil(mesh.ranks / mesh.node_size), "node")}`,
    links.length > 0 && [": ", links],
    ".",
  );
}

registerView({
  kind: "plan",
  id: "mesh",
  title: "Mesh",
  note: "a rank is the number that the launcher gives a process",
  order: 40,
  draw(body, plan) {
    const mesh = plan.detail?.mesh;
    if (!mesh) return setChildren(body, missingDetail("mesh"));
    const canvas =
      el("canvas", {tabindex: 0, "aria-label": "The devices. Arrow keys move among them."});
    const frame = el("div.map", canvas);
    const panel = el("div.rank", {"aria-live": "polite"}, describeRank(plan, 0));
    // Among very many devices, the innermost axis is too fine to see.
    let [axis, rank, pinned] = [mesh.axes.at(mesh.ranks > 1024 ? 0 : -1), null, null];
    let grid, inks;
    const show = (next) => {
      rank = next;
      paint(canvas, mesh, grid, inks, axis, rank);
      if (rank !== null) setChildren(panel, describeRank(plan, rank));
    };
    const pointAt = ({offsetX, offsetY}) =>
      findRank(grid, mesh.ranks, offsetX / grid.zoom, offsetY / grid.zoom);
    canvas.addEventListener(
      "pointermove", (event) => pointAt(event) === rank || show(pointAt(event)));
    canvas.addEventListener("pointerleave", () => show(pinned));
    canvas.addEventListener("click", (event) => {
      pinned = pointAt(event) === pinned ? null : pointAt(event);
      show(pinned);
    });
    canvas.addEventListener("keydown", (event) => {
      const row = grid.nodeSize > grid.columns ? grid.columns : grid.across * grid.nodeSize;
      const step = {ArrowLeft: -1, ArrowRight: 1, ArrowUp: -row, ArrowDown: row}[event.key];
      if (event.key === "Escape") show((pinned = null));
      if (!step) return;
      event.preventDefault();
      show((pinned = rank === null ? 0 : Math.min(Math.max(rank + step, 0), mesh.ranks - 1)));
    });
    const colourBy = (chosen) => {
      axis = chosen;
      show((pinned = null));
    };
    const options = mesh.axes.map((value) => ({value, label: value.name}));
    setChildren(
      body,
      drawLede(plan),
      options.length > 1 &&
        el(
          "div.toolbar", picker("Colour by", options, axis, colourBy),
          el(
            "span.note",
            "Colours and digits are coordinates. Point at a device to light its peers.")),
      el("div.beside", frame, panel, mesh.axes.length > 0 && drawAxisTable(plan)),
    );
    responsive(frame, (width) => {
      grid = {...arrange(mesh, width), width};
      const tokens = ["ink", "ink-faint", "line", "line-strong", "paper", ...HUES];
      tokens.push(...mesh.axes.map(({name}) => name));
      inks = Object.fromEntries(tokens.map((token) => [token, canvasColor(token)]));
      Object.assign(inks, {black: "black", font: getComputedStyle(body).fontFamily});
      // A canvas has a limit in pixels, which a million ranks would pass.
      const density = Math.min(devicePixelRatio, 16384 / grid.height);
      Object.assign(canvas, {width: width * density, height: grid.height * density});
      setStyle(canvas, {width: `${width}px`, height: `${grid.height}px`});
      show(rank);
    });
  },
});
