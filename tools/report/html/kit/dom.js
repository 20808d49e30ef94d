// Builders of elements. Strings only ever become text nodes and attribute values.

/**
 * `el("td.number", {title: "…"}, "text", child)`. The attributes may be left out; `style` is an
 * object, and `onclick` and its like are functions. Lists of children are flattened. Attributes and
 * children that are null, undefined or false are skipped.
 */
function el(selector, ...contents) {
  const [tag, ...classes] = selector.split(".");
  return fillElement(document.createElement(tag), classes, contents);
}

/** As `el`, for SVG. */
function svg(selector, ...contents) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return fillElement(node, classes, contents);
}

/** Replaces the children of `node`, which are taken as by `el`. */
function setChildren(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity))
    if (isPresent(child)) node.append(child);
  return node;
}

/** `items` with `separator` between them, as children. */
function separated(items, separator) {
  return items.filter(isPresent).map((item, index) => (index ? [separator, item] : item));
}

function isPresent(value) {
  return value !== null && value !== undefined && value !== false;
}

function fillElement(node, classes, contents) {
  const hasAttributes = contents[0] && Object.getPrototypeOf(contents[0]) === Object.prototype;
  for (const [name, value] of Object.entries(hasAttributes ? contents.shift() : {})) {
    if (!isPresent(value)) continue;
    if (name.startsWith("on"))
      node.addEventListener(name.slice(2), value);
    else if (name === "style")
      setStyle(node, value);
    else
      node.setAttribute(name, value);
  }
  if (classes.length) node.classList.add(...classes);
  return setChildren(node, contents);
}

function setStyle(node, style) {
  for (const [name, value] of Object.entries(style)) {
    if (name.includes("-"))
      node.style.setProperty(name, value);
    else
      node.style[name] = value;
  }
}
