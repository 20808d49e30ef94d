// The tensors and calls of `detail.graph`, in words and small pictures.

function clipText(text, length) {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

/** "1×2048×8192". */
function formatShape(shape) {
  return shape.join("×") || "scalar";
}

/** "dp 16 and 32 micro-batches", where `sizes` is `detail.graph.axes`. */
function spellAxes(axes, sizes) {
  const spell = (axis) => `${axis}\u00a0${formatInteger(sizes[axis])}`;
  const ranks = axes.filter((axis) => axis !== "mb").map(spell).join(" × ");
  return [ranks, axes.includes("mb") && `${formatInteger(sizes.mb)} micro-batches`]
    .filter(Boolean)
    .join(" and ");
}

/** A dimension cut into `parts`, of which the first is this rank's and the end may be padding. */
function drawCutBar(parts, token, {padding = 0, isPartial = false} = {}) {
  const width = 72;
  const drawn = Math.min(parts, 12);
  const step = (width + 1) / drawn;
  const piece = (_, index) => svg("rect", {
    x: index * step,
    width: step - 1,
    height: 11,
    fill: color(token),
    opacity: index ? 0.25 : 1,
  });
  const layer = (y) => svg("rect", {y, width, height: 3, fill: color(token), opacity: y ? 0.4 : 1});
  const padded = Math.max(padding * width, 3);
  return svg(
    "svg.cut-bar",
    {width, height: 11, "aria-hidden": "true"},
    isPartial ? [0, 4, 8].map(layer) : Array.from({length: drawn}, piece),
    padding > 0 && svg("rect.padding", {x: width - padded, y: 0.5, width: padded, height: 10}),
  );
}

/** How `tensor` lies on the mesh: a row for each dimension, and for each other kind of axis. */
function drawSharding(tensor, sizes) {
  if (!tensor.shape)
    return el("p.note", "A rank's own working tensor, with no shape on one device.");
  const row = (label, bar, words) => [el("span.faint", label), el("span", bar), el("span", words)];
  const describeDim = (axes, dim) => {
    const [whole, own] = [tensor.shape[dim], tensor.local[dim]];
    const parts = axes.reduce((product, axis) => product * sizes[axis], 1);
    const padding = own * parts - whole;
    if (!axes.length)
      return row(`dim ${dim}`, drawCutBar(1, "line"), `${formatInteger(whole)}, whole`);
    const token = axes.findLast((axis) => axis !== "mb") ?? "grey";
    return row(`dim ${dim}`, drawCutBar(parts, token, {padding: padding / (own * parts)}), [
      `${formatInteger(own)} of ${formatInteger(whole)}, split over ${spellAxes(axes, sizes)}`,
      padding > 0 && `; padded by ${formatInteger(padding)}`,
    ]);
  };
  const partial = (axes, word) => axes &&
    row(word, drawCutBar(1, axes.findLast((axis) => axis !== "mb"), {isPartial: true}),
        `partial ${word} over ${spellAxes(axes, sizes)}`);
  const named = [tensor.split, tensor.sum, tensor.max, "mb"].flat(2);
  const copies = [...AXIS_NAMES.keys()].filter((axis) => axis in sizes && !named.includes(axis));
  return el(
    "div.sharding",
    tensor.split.map(describeDim),
    partial(tensor.sum, "sum"),
    partial(tensor.max, "max"),
    copies.length > 0 && el("span.copies", `Replicated over ${spellAxes(copies, sizes)}`),
  );
}

/** Its type and shapes over its sharding. */
function describeTensor(tensor, sizes) {
  const local = el(
    "span", el("code", formatShape(tensor.local), !tensor.shape && ` ${tensor.type}`), ", ",
    figure(tensor, "bytes", "bytes"));
  return [
    facts([
      tensor.shape && ["In all", el("code", `${formatShape(tensor.shape)} ${tensor.type}`)],
      ["On a rank", local],
    ]),
    drawSharding(tensor, sizes),
  ];
}

/**
 * For each call, `{word, number}` as in "layers" and 3, or null: where the name of its first
 * parameter differs by a number from that of another call of its segment.
 */
function numberCalls({calls, parameters}) {
  const words = calls.map((call) => {
    const first = call.parameters.find((index) => index !== null);
    return parameters[first]?.name.split(/(\d+)/) ?? [];
  });
  const findNumber = (own, other) => own.findIndex((word, at) => word !== other[at]);
  const prefixes = new Set();
  const previous = new Map();
  for (const [index, {segment}] of calls.entries()) {
    const at = findNumber(words[index], previous.get(segment) ?? words[index]);
    if (at % 2 === 1) prefixes.add(words[index].slice(0, at).join(""));
    previous.set(segment, words[index]);
  }
  return words.map((own) => {
    const at = own.findLastIndex((_, end) => end % 2 && prefixes.has(own.slice(0, end).join("")));
    const word = own.slice(0, at).join("").match(/([^./]*?)[._/]?$/)[1];
    return at < 0 ? null : {word, number: Number(own[at])};
  });
}

/** "layers 0–19", or "calls 1–40" where `numbers` does not tell. */
function nameCalls(numbers, first, last = first) {
  const [from, to] = [numbers[first], numbers[last]];
  const range = (word, low, high) =>
    low === high ? `${word.replace(/s$/, "")} ${low}` : `${word} ${low}–${high}`;
  if (!from || from.word !== to?.word) return range("calls", first, last);
  return range(from.word.length > 1 ? from.word : "layers", from.number, to.number);
}

/** What a placement does to save memory, as `{key, label}`, where `key` names a colour. */
function listSavings({remat, price, replay, pieces, swap, offload}) {
  return [
    swap && {key: "swapped", label: "swaps"},
    replay && {key: "recomputed", label: "is replayed"},
    pieces > 1 && {key: "recomputed", label: `runs in ${pieces} pieces`},
    !replay && pieces === 1 && (remat !== "none" || price > 0) &&
      {key: "recomputed", label: "recomputes"},
    offload !== "none" && {key: "optimizer", label: `offloads ${offload}`},
  ].filter(Boolean);
}
