// What the colours stand for. colors.css has the colours themselves.

/** Whether any layout on the page has tiles other than those of `cp`. */
const CUTS_IMAGES = (() => {
  const plan = DOCUMENT.plan ?? DOCUMENT;
  const {base, rivals} = plan.versus ?? DOCUMENT;
  const plans = [plan, plan.runners_up, base, rivals].flat();
  return plans.some((one) => ["d", "h", "w"].some((pin) => one?.layout?.[pin] > 1));
})();

/** The keys of a plan's `time`, in the terminal's order and words. */
const TIME_CAUSES = [
  {key: "compute", label: "compute"},
  {key: "recompute", label: "recomputation"},
  {key: "tensor_parallel", label: "tensor-parallel traffic"},
  {key: "data_parallel", label: "data-parallel traffic"},
  {key: "tile_parallel", label: CUTS_IMAGES ? "traffic between tiles" : "context-parallel traffic"},
  {key: "expert_parallel", label: "traffic to experts"},
  {key: "pipeline", label: "pipeline bubble, transfers"},
  {key: "swap", label: "waiting for the host"},
  {key: "update", label: "optimizer update"},
];

/** The keys of a stage's `memory`, from the bottom of a stack. */
const MEMORY_KINDS = ["parameters", "gradients", "optimizer", "activations", "reserve"].map(
  (key) => ({key, label: key}),
);

const AXIS_NAMES = new Map([
  ["pp", "pipeline"],
  ["dp", "data"],
  ["ep", "experts"],
  ["cp", "context"],
  ["d", "depth"],
  ["h", "height"],
  ["w", "width"],
  ["td", "tensor depth"],
  ["tr", "tensor rows"],
  ["tp", "tensor"],
]);

/** For CSS and SVG: the colour of a cause, a kind of memory, an axis, or any other token. */
function color(token = "grey") {
  return `var(--${String(token).replace(/\W|_/g, "-")}, var(--grey))`;
}

/** The same for a canvas, in the present theme. It is slow: ask once for each drawing. */
function canvasColor(token) {
  const probe = document.body.appendChild(el("i", {style: {color: color(token)}}));
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}
