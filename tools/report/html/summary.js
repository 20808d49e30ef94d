// The top of a plan's page: will it fit, how fast, and where time and memory go.

const nameHardware = ({devices, target, name}) =>
  formatCount(devices, target === "cpu" ? "CPU rank" : `${name} GPU`);

/** A model with no sequence has samples alone. */
const findWork = (model) => (model.tokens ? ["tokens", "tokens"] : ["batch", "samples"]);

function describeJob({model, optimizer}) {
  const isPartlyTrained = model.trained_parameters !== undefined &&
    formatLarge(model.trained_parameters) !== formatLarge(model.parameters);
  const size = [
    [figure(model, "parameters", "large"), " parameters"],
    isPartlyTrained && [" (", figure(model, "trained_parameters", "large"), " trained)"],
  ];
  const step = [
    counted(model, "batch", "sample"),
    model.tokens ? [" (", counted(model, "tokens", "token"), ")"] : null,
    " a step",
  ];
  return separated([size, model.dtype, optimizer, step], " · ");
}

function describeShortfall(plan) {
  const budgets = [
    ["budget_bytes", " a device"],
    ["host_budget_bytes", " on the host"],
  ].filter(([key]) => `least_${key}` in plan);
  const list = (prefix) =>
    budgets.map(([key, place]) => [figure(plan, prefix + key, "bytes"), place]);
  const isStored = plan.candidates === 0;
  return [
    el("b.bad", isStored ? "✕ Does not fit" : "✕ Nothing fits"),
    [" in ", separated(list(""), " and ")],
    isStored ? "; it needs " : "; the least that would is ",
    separated(list("least_"), plan.needs_both_budgets ? " and " : ", or "),
    isStored ? "." : ". This page shows the nearest plan.",
  ];
}

function drawVerdict(plan) {
  const fits = [
    [el("b.good", "✓ Fits."), " The fullest device takes "],
    [figure(plan, "peak_bytes", "bytes"), " of ", figure(plan, "budget_bytes", "bytes"), "."],
  ];
  return el(
    "div.verdict",
    el("p", plan.fits ? fits : describeShortfall(plan)),
    plan.advice?.length > 0 && el("ul", plan.advice.map((advice) => el("li", advice))),
  );
}

function drawHeadlines(plan) {
  const [key, unit] = findWork(plan.model);
  const {forecast = {}} = plan;
  const length = forecast.tokens ? "tokens" : "samples";
  const price = ["at ", forecast.price, " a device-hour"];
  const [unitCost, unitWork] = "cost_per_billion_tokens" in forecast
    ? ["cost_per_billion_tokens", "1B tokens"]
    : ["cost_per_million_samples", "1M samples"];
  return el(
    "div.headlines",
    headline(figure(plan, "step_seconds", "seconds"), "a step, predicted"),
    headline(figure(plan.model, key, "large", {per: [plan, "step_seconds"]}), `${unit} a second`),
    headline(figure(plan, "mfu", "share"), "MFU"),
    "days" in forecast &&
      headline(
        figure(forecast, "days", "days"),
        [
          ["for ", figure(forecast, length, "large"), ` ${length}, `],
          [figure(forecast, "device_hours", "large"), " device-hours"],
        ]),
    "cost" in forecast ? headline(figure(forecast, "cost", "amount"), ["in all, ", price])
                       : unitCost in forecast &&
        headline(figure(forecast, unitCost, "amount"), [`for ${unitWork}, `, price]),
  );
}

function drawTime(plan) {
  const causes = TIME_CAUSES.filter(({key}) => plan.time[key] > 0);
  const rows = causes.map(
    ({key, label}) =>
      [el("span", label),
       stackedBar([{key, value: plan.time[key]}], plan.step_seconds),
       el("span.number", figure(plan.time, key, "seconds")),
       el("span.number.note", figure(plan.time, key, "share", {per: [plan, "step_seconds"]})),
  ]);
  return el(
    "div",
    el("h3", "Where the time goes", el("span.note", "predicted, on the busiest stage")),
    el("div.rows.causes", rows),
  );
}

function drawMemory(plan) {
  // Against a far larger budget, the bars would be too short to read.
  const showsBudget = plan.peak_bytes >= plan.budget_bytes / 4;
  const scale = Math.max(plan.peak_bytes, showsBudget ? plan.budget_bytes : 0);
  const kinds = MEMORY_KINDS.filter(({key}) => plan.stages.some((stage) => stage.memory[key] > 0));
  const drawStage = (stage, index) => {
    const bar = stackedBar(kinds.map(({key}) => ({key, value: stage.memory[key]})), scale);
    const describe = () => tooltipCard(
      `Stage ${index} at its peak`,
      kinds.map(({key, label}) => [[swatch(key), label], figure(stage.memory, key, "bytes")]),
    );
    const isOver = stage.peak_bytes > plan.budget_bytes;
    return [
      el("span", `stage ${index}`),
      tooltip(el("div.track", bar), describe),
      el(
        "span.number", {class: isOver && "bad"},
        isOver && "over: ", figure(stage, "peak_bytes", "bytes")),
    ];
  };
  const budget = {"--budget": `${(100 * plan.budget_bytes) / scale}%`};
  return el(
    "div",
    el(
      "h3",
      "Where the memory goes",
      el(
        "span.note", "planned, on each device; the budget is ",
        figure(plan, "budget_bytes", "bytes")),
      ),
    el(
      "div.rows.stages", {class: showsBudget && "budgeted", style: budget},
      plan.stages.map(drawStage)),
    legend(kinds),
  );
}

registerView({
  kind: "plan",
  id: "summary",
  title: "Summary",
  bare: true,
  order: 0,
  draw(body, plan) {
    setChildren(
      body,
      masthead(`${plan.model.name} on ${nameHardware(plan.cluster)}`, describeJob(plan)),
      drawVerdict(plan),
      drawHeadlines(plan),
      el("div.columns", drawTime(plan), drawMemory(plan)),
    );
  },
});
