// Figures that say where in the JSON they come from, so that anyone can check them.

/** The JSON that this page shows. */
const DOCUMENT = JSON.parse(document.getElementById("document").textContent);

/**
 * A span that shows `owner[key]`, where `owner` is any object or list of the document, in one of
 * the `FORMATS`. With `per`, another `[owner, key]`, it shows their ratio:
 *
 *     figure(stage, "peak_bytes", "bytes")
 *     figure(plan.time, "compute", "share", {per: [plan, "step_seconds"]})
 */
function figure(owner, key, format, options) {
  return markFigure(el("span.figure"), owner, key, format, options);
}

/** As `figure`, in a node of the caller's, such as SVG text. */
function markFigure(node, owner, key, format, {per} = {}) {
  node.dataset.path = findPointer(owner, key);
  node.dataset.format = format;
  if (per) node.dataset.per = findPointer(...per);
  const value = per ? owner[key] / per[0][per[1]] : owner[key];
  const isNegative = format !== "text" && value < 0;
  node.textContent = isNegative ? `−${FORMATS[format](-value)}` : FORMATS[format](value);
  return node;
}

/** The JSON pointer (RFC 6901) of `owner[key]`. */
const findPointer = (() => {
  const extend = (pointer, key) =>
    `${pointer}/${String(key).replaceAll("~", "~0").replaceAll("/", "~1")}`;
  const pointers = new Map([[DOCUMENT, ""]]);
  // The walk is breadth first and goes only as far as it must: the bulk of a plan lies deep.
  const unvisited = pointers.entries();
  return (owner, key) => {
    while (!pointers.has(owner)) {
      const {value: entry, done} = unvisited.next();
      if (done) throw new Error(`the owner of the figure '${key}' is not part of the document`);
      for (const [name, child] of Object.entries(entry[0]))
        if (child && typeof child === "object") pointers.set(child, extend(entry[1], name));
    }
    return extend(pointers.get(owner), key);
  };
})();
