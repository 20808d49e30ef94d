// The page's one tooltip.

const tooltipBox = el("div.tooltip", {id: "tooltip", role: "tooltip", hidden: ""});

/** The node that `tooltip` last showed it for. */
let tooltipOwner = null;

/** Shows `content` (children, as for `el`) beside a point of the viewport. */
function showTooltip(content, x, y) {
  setChildren(tooltipBox, content).hidden = false;
  const gap = 14;
  const margin = 8;
  const {offsetWidth: width, offsetHeight: height} = tooltipBox;
  const left = Math.min(x + gap, document.documentElement.clientWidth - width - margin);
  const top = y + gap + height + margin > innerHeight ? y - gap - height : y + gap;
  tooltipBox.style.translate = `${Math.max(left, margin)}px ${Math.max(top, margin)}px`;
}

function hideTooltip() {
  tooltipBox.hidden = true;
}

/**
 * Shows what `describe(event)` returns while `node` is hovered, focused or last touched, or nothing
 * if that is null. Returns `node`. Among many small marks, only a few should be `focusable`.
 */
function tooltip(node, describe, {focusable = true} = {}) {
  const show = (event, x, y) => {
    tooltipOwner = node;
    const content = describe(event);
    if (content)
      showTooltip(content, x, y);
    else
      hideTooltip();
  };
  for (const type of ["pointermove", "pointerdown"])
    node.addEventListener(type, (event) => show(event, event.clientX, event.clientY));
  node.addEventListener("pointerleave", (event) => event.pointerType === "touch" || hideTooltip());
  if (!focusable) return node;
  node.setAttribute("tabindex", 0);
  node.setAttribute("aria-describedby", tooltipBox.id);
  // A touch elsewhere has shown its own tooltip by the time that it takes the focus.
  node.addEventListener("blur", () => tooltipOwner === node && hideTooltip());
  // The browser scrolls to the node after the event, and scrolling hides the tooltip.
  node.addEventListener(
    "focus",
    (event) => requestAnimationFrame(() => {
      if (!node.matches(":focus-visible")) return;
      const box = node.getBoundingClientRect();
      show(event, box.left + box.width / 2, box.bottom - 8);
    }),
  );
  return node;
}

/** A tooltip's usual content: a title over `facts`. */
function tooltipCard(title, rows = [], note = null) {
  return [el("div.tooltip-title", title), facts(rows), note && el("p.note", note)];
}

addEventListener("pointerdown", hideTooltip, {capture: true});
addEventListener("scroll", hideTooltip, {capture: true, passive: true});
addEventListener("keydown", (event) => event.key === "Escape" && hideTooltip());
