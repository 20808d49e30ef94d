// The top of a plan's page: will it fit, how fast, and where time and memory go.

/** Of more stages than this, the bars are thin and few have a label. */
const MAX_LABELLED_STAGES = 10;

const nameHardware = ({devices, target, name}) =>
  formatCount(devices, target === "cpu" ? "CPU rank" : `${name} GPU`);

/** "llama3-70b" says more than its family, "llama", unless the config was changed. */
function nameModel({model, source}) {
  const given = source?.model.split("/").findLast(Boolean) ?? "";
  const isChanged = source?.flags?.some((flag) => flag.startsWith("--set"));
  return !isChanged && given.toLowerCase().includes(model.name.toLowerCase()) ? given : model.name;
}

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

function drawShortfall(plan) {
  const places = [["budget_bytes", " a device"], ["host_budget_bytes", " on the host"]];
  const exceeded = places.filter(([key]) => `least_${key}` in plan);
  const list = (prefix) => exceeded.map(([key, at]) => [figure(plan, prefix + key, "bytes"), at]);
  const budgets = separated(list(""), " and ");
  const needs = el("b", separated(list("least_"), plan.needs_both_budgets ? " and " : ", or "));
  const sentence = plan.candidates === 0
    ? ["This plan does not fit in ", budgets, "; it needs ", needs, "."]
    : ["No plan fits in ", budgets, "; the least that would is ", needs, ". This is the nearest."];
  const advice = (plan.advice ?? []).map((text) => el("li", text));
  return el("div.shortfall", el("p.lede", sentence), el("ul", advice));
}

/** A budget may be above what the hardware has. */
function listOverdrafts(plan) {
  const places = [
    ["peak_bytes", "memory_bytes", "the device has only ", ""],
    ["host_bytes", "host_memory_bytes", "the host has only ", " for each"],
  ];
  return places.filter(([used, has]) => plan[used] > plan.cluster[has])
    .map(([, has, before, after]) => [before, figure(plan.cluster, has, "bytes"), after]);
}

function drawVerdict(plan) {
  const failure = plan.candidates === 0 ? "Does not fit" : "Nothing fits";
  const use = [figure(plan, "peak_bytes", "bytes"), " of ", figure(plan, "budget_bytes", "bytes")];
  const overdrafts = listOverdrafts(plan);
  if (plan.fits && overdrafts.length > 0) {
    const label = [use, " a device, but ", separated(overdrafts, ", and ")];
    return headline(el("span.bad", "Fits the budget only"), label);
  }
  const verdict = plan.fits ? el("span.good", "Fits") : el("span.bad", failure);
  return headline(verdict, [use, " a device"]);
}

function drawSpeed(plan) {
  const [key, unit] = plan.model.tokens ? ["tokens", "tokens"] : ["batch", "samples"];
  return [
    headline(figure(plan, "step_seconds", "seconds"), "a step, predicted"),
    headline(figure(plan.model, key, "large", {per: [plan, "step_seconds"]}), `${unit} a second`),
    headline(figure(plan, "mfu", "share"), "MFU"),
  ];
}

function drawForecast(forecast) {
  const unit = forecast.tokens ? "tokens" : "samples";
  const costs = [
    ["cost", "in all"],
    ["cost_per_billion_tokens", "for 1B tokens"],
    ["cost_per_million_samples", "for 1M samples"],
  ];
  const [cost, scope] = costs.find(([key]) => key in forecast) ?? [];
  const describeLength = () => ["for ", figure(forecast, unit, "large"), ` ${unit}`];
  const price = `${scope}, at ${forecast.price} a device-hour`;
  return [
    "days" in forecast && headline(figure(forecast, "days", "days"), describeLength()),
    cost && headline(figure(forecast, cost, "amount"), price),
  ];
}

function drawFindings({summary}) {
  const notes = summary.notes.length > 0 && el("p.note", summary.notes.join(" · "));
  return facts([
    ["Layout", [figure(summary, "layout", "text"), notes]],
    ["Bottleneck", figure(summary, "bottleneck", "text")],
  ]);
}

function drawTime(plan) {
  const drawCause = ({key, label}) => {
    const share = figure(plan.time, key, "share", {per: [plan, "step_seconds"]});
    return [
      el("span", label),
      el("div.track", stackedBar([{key, value: plan.time[key]}], plan.step_seconds)),
      el("span.number", figure(plan.time, key, "seconds")),
      el("span.number.faint", share),
    ];
  };
  const rows = TIME_CAUSES.filter(({key}) => plan.time[key] > 0).map(drawCause);
  const note = plan.stages.length > 1 ? "predicted, on the busiest stage" : "predicted";
  return el("div", el("h3", "Time of a step", el("span.note", note)), el("div.rows.causes", rows));
}

function describeStage(stage, index, kinds) {
  const rows = kinds.map(({key}) => [[swatch(key), key], figure(stage.memory, key, "bytes")]);
  const title = [`Stage ${index} at its peak: `, figure(stage, "peak_bytes", "bytes")];
  return tooltipCard(title, rows.reverse());
}

/** Against a far larger budget, the bars would be too short to read. */
const isNearBudget = (plan) => plan.peak_bytes >= plan.budget_bytes / 4;

function drawStages(plan, kinds) {
  const {stages} = plan;
  const showsBudget = isNearBudget(plan);
  const scale = Math.max(plan.peak_bytes, showsBudget ? plan.budget_bytes : 0);
  const isDense = stages.length > MAX_LABELLED_STAGES;
  const fullest = findFullestStage(plan);
  const drawStage = (stage, index) => {
    const bar = stackedBar(kinds.map(({key}) => ({key, value: stage.memory[key]})), scale);
    const hasName = !isDense || index === 0 || index === stages.length - 1;
    const hasSize = !isDense || index === fullest;
    const size = figure(stage, "peak_bytes", "bytes");
    const isOver = stage.peak_bytes > plan.budget_bytes;
    const describe = () => describeStage(stage, index, kinds);
    return [
      el("span", hasName && (stages.length > 1 ? `stage ${index}` : "every device")),
      tooltip(el("div.track", bar), describe, {focusable: hasSize}),
      el("span.number", hasSize && (isOver ? el("b.bad", size, "!") : size)),
    ];
  };
  const style = {"--budget": `${100 * plan.budget_bytes / scale}%`, "--stages": stages.length};
  const rows = el("div.rows.stages", {style}, stages.map(drawStage));
  rows.classList.toggle("budgeted", showsBudget);
  rows.classList.toggle("dense", isDense);
  return rows;
}

function drawHost(plan) {
  const use =
    [figure(plan, "host_bytes", "bytes"), " of ", figure(plan, "host_budget_bytes", "bytes")];
  const isOver = plan.host_bytes > plan.host_budget_bytes;
  return el(isOver ? "p.note.bad" : "p.note", "On the host: at most ", use, " for each device.");
}

/** Where one bar is all there is, its legend has room for the sizes. */
function drawKinds({memory}, kinds) {
  const drawKind =
    ({key}) => [el("span", swatch(key), key), el("span.number", figure(memory, key, "bytes"))];
  return el("div.rows.kinds", kinds.map(drawKind));
}

function drawMemory(plan) {
  const kinds = MEMORY_KINDS.filter(({key}) => plan.stages.some((stage) => stage.memory[key] > 0));
  const note = ["planned; the budget is ", figure(plan, "budget_bytes", "bytes")];
  if (!isNearBudget(plan)) note.push(", and a full bar ", figure(plan, "peak_bytes", "bytes"));
  return el("div", [
    el("h3", "Memory of a device", el("span.note", note)),
    drawStages(plan, kinds),
    plan.stages.length > 1 ? legend(kinds) : drawKinds(plan.stages[0], kinds),
    plan.host_bytes > 0 && drawHost(plan),
  ]);
}

function drawCommands({source, summary}) {
  const commands = [
    source?.command && ["Made by", commandLine(source.command)],
    ["This layout", commandLine(`--pin ${summary.pins}`)],
  ];
  return el("div.commands", facts(commands));
}

registerView({
  kind: "plan",
  id: "summary",
  title: "Summary",
  bare: true,
  order: 0,
  draw(body, plan) {
    setChildren(body, [
      masthead(`${nameModel(plan)} on ${nameHardware(plan.cluster)}`, describeJob(plan)),
      el("div.headlines", drawVerdict(plan), drawSpeed(plan), drawForecast(plan.forecast ?? {})),
      !plan.fits && drawShortfall(plan),
      el("div.findings", drawFindings(plan)),
      el("div.columns", drawTime(plan), drawMemory(plan)),
      drawCommands(plan),
    ]);
  },
});
