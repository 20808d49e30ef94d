// Memory over the step for each stage, and what is live at its peak.

/** All stages on one scale. Each is a button that shows it in full. */
function drawStages(plan, {bands, ceiling, hasBudget}, chosen, choose) {
  const x = linearScale([0, plan.step_seconds], [0, 300]);
  const y = linearScale([0, ceiling], [100, 1]);
  const buttons = plan.stages.map((stage, index) => {
    const isOver = stage.peak_bytes > plan.budget_bytes;
    const height = y(plan.budget_bytes);
    const onclick = () => {
      for (const [other, button] of buttons.entries())
        button.setAttribute("aria-pressed", other === index);
      choose(index);
    };
    return el(
      "button",
      {type: "button", "aria-pressed": String(index === chosen), onclick},
      el("span", el("span.word", "stage "), String(index)),
      el(
        "span.number", {class: isOver && "bad"}, isOver && "✕ ",
        figure(stage, "peak_bytes", "bytes")),
      svg(
        "svg",
        {viewBox: "0 0 300 100", preserveAspectRatio: "none", "aria-hidden": "true"},
        drawBands(plan.detail.memory.stages[index], bands, x, y),
        hasBudget && svg("line.budget-line", {x1: 0, x2: 300, y1: height, y2: height}),
        ),
    );
  });
  return el(
    buttons.length > 12 ? "div.stages.many" : "div.stages", {role: "group", "aria-label": "Stage"},
    buttons);
}

registerView({
  kind: "plan",
  id: "memory",
  title: "Memory",
  note: ({detail}) => detail?.memory &&
    [
      "bytes as allocated, over a predicted step; each ",
      [figure(detail.memory, "resolution_seconds", "seconds"), " shows its fullest moment"],
    ],
  order: 20,
  draw(body, plan) {
    if (!plan.detail?.memory) return setChildren(body, missingDetail("memory"));
    const frame = frameDevices(plan);
    const [lede, charts, tensors] = [el("p.lede"), el("div.charts"), el("div.tensors")];
    let index = findFullestStage(plan);
    const redraw = responsive(charts, (width) => {
      const usesHost = plan.stages[index].host_bytes > 0;
      setChildren(
        charts, drawChart(plan, index, frame, width),
        usesHost && drawChart(plan, index, frameHosts(plan), width));
    });
    const show = (stage) => {
      index = stage;
      setChildren(lede, describeFinding(plan, index));
      setChildren(tensors, drawTensors(plan, index));
      redraw();
    };
    show(index);
    const stages = plan.stages.length > 1 && drawStages(plan, frame, index, show);
    setChildren(body, lede, stages, charts, tensors);
  },
});
