// One call's partitioned graph, with a panel that explains whichever node is pointed at.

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
