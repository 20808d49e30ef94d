// The timeline of one step: a row for each stage.

function drawTimelineLede(plan) {
  const per = [plan, "step_seconds"];
  const step = ["a step of ", figure(plan, "step_seconds", "seconds")];
  const batches = counted(plan, "microbatches", "micro-batch", "micro-batches");
  if (plan.stages.length > 1) {
    const waits = plan.stages.map((stage) => stage.bubble_seconds);
    const [least, most] = [Math.min(...waits), Math.max(...waits)].map(
      (seconds) => figure(plan.stages[waits.indexOf(seconds)], "bubble_seconds", "share", {per}));
    const range = least.textContent === most.textContent ? least : [least, " to ", most];
    const chunks =
      plan.layout.chunks > 1 && [" of ", figure(plan.layout, "chunks", "integer"), " chunks"];
    return el(
      "p.lede", "In ", step, ", ", batches, plan.microbatches === 1 ? " passes" : " pass",
      ` through ${plan.stages.length} stages`, chunks, ". A stage waits for the others for ",
      el("b", range), " of it.");
  }
  const exposed = TIME_CAUSES.filter(({key}) => !["compute", "recompute", "update"].includes(key));
  const worst = exposed.reduce((a, b) => (plan.time[b.key] > plan.time[a.key] ? b : a));
  const loss = plan.time[worst.key] > 0 && [
    " Kernels wait most for ", worst.key === "swap" ? "the host" : worst.label, ": ",
    el("b", figure(plan.time, worst.key, "share", {per})), " of the step."
  ];
  return el("p.lede", "In ", step, ", each rank runs ", batches, " and the update.", loss);
}

function drawTimelineLegend(plan) {
  const {activities} = plan.detail.timeline;
  const has = (test) => activities.some(test);
  const works =
    [...WORKS]
      .filter(
        ([work]) => work !== "count" &&
          has((it) => it.work === work && (it.kind === "task" || work === "weight_grads")))
      .map(([, work]) => work);
  const nameWorks = (token) =>
    works.filter((work) => work.token === token).map(({name}) => name.toLowerCase()).join(" or ");
  const traffic =
    TIME_CAUSES.filter(({key}) => has((it) => it.kind === "traffic" && it.cause === key));
  const renamed = {pipeline: "traffic between stages", swap: "copies to and from the host"};
  return legend([
    ...new Map(
      works.map(
        ({token, letter}) => [token, {key: token, label: `${nameWorks(token)} (${letter})`}]))
      .values(),
    {key: "update", label: "update"},
    ...(has((it) => it.kind === "bubble") ? [{key: "bubble", label: "bubble", hatched: true}] : []),
    ...traffic.map(({key, label}) => ({key, label: renamed[key] ?? label})),
  ]);
}

function explainCoarsening({folded, tolerance}) {
  const notes = [
    folded > 0 && `the middle ${formatShare(folded)} of the step is one block`,
    tolerance > 0 && `tasks whose times agree within ${formatShare(tolerance)} show the same calls`,
  ].filter(Boolean);
  return notes.length > 0 &&
    el("p.note", `To keep the plan small, ${notes.join(", and ")}. The totals are exact.`);
}

function drawTimeline(body, plan) {
  if (!plan.detail?.timeline) return setChildren(body, missingDetail("timeline"));
  const button = (label, text, onclick) =>
    el("button", {type: "button", "aria-label": label, onclick}, text);
  const reset = button("Show the whole step", "Whole step", () => chart.zoom.show(0, Infinity));
  const status = el("span.note.followed", {role: "status"});
  const chooser = el("input", {
    type: "number",
    min: 0,
    max: plan.microbatches - 1,
    placeholder: "none",
    oninput: () =>
      chart.follow(chooser.value !== "" && chooser.validity.valid ? chooser.valueAsNumber : null),
  });
  const chart = new TimelineChart(plan, () => {
    const {path, followed, zoom} = chart;
    reset.disabled = zoom.isWhole;
    if (document.activeElement !== chooser) chooser.value = followed ?? "";
    const span =
      path.length > 0 && {start: path[0].start, end: Math.max(...path.map((task) => task.end))};
    const text = span ? `under way from ${formatSpan(span)}` : followed === null ? "" : "not drawn";
    if (status.textContent !== text) status.textContent = text;
  });
  const zooms = [
    button("Zoom in", "+", () => chart.magnify(2)),
    button("Zoom out", "−", () => chart.magnify(0.5)), reset
  ];
  const help = [
    "Traffic runs in the lanes below, and shows in a row where kernels wait for it. ",
    "To zoom, pinch, double-click or scroll with Ctrl.",
    plan.microbatches > 1 && " Click a task to follow it.",
  ];
  setChildren(
    body,
    drawTimelineLede(plan),
    el(
      "div.toolbar", el("div.segments", zooms),
      plan.microbatches > 1 && el("label.picker", el("span", "Follow micro-batch"), chooser),
      status),
    chart.node,
    el(
      "div.key", drawTimelineLegend(plan), el("p.note", help),
      explainCoarsening(plan.detail.timeline)),
  );
}

registerView({
  kind: "plan",
  id: "timeline",
  title: "Timeline",
  note: "predicted, for one rank of each stage",
  order: 10,
  draw: drawTimeline,
});
