// A run's time and memory, each beside what its plan said.

const MEASURED_CAUSES = [
  ...TIME_CAUSES.filter(({key}) => key !== "recompute"),
  {key: "data", label: "reading the batch and loss"},
];

/** Measured is solid and above; predicted is hatched and below. */
function drawPair(measured, predicted, total) {
  const hatched = predicted?.map((part) => ({...part, hatched: true}));
  return el("div.pair", stackedBar(measured, total), hatched && stackedBar(hatched, total));
}

/** Each row is `{label, bars, key, format, measured, predicted}`; the last two own the `key`. */
function drawRows(rows, expectation) {
  const head =
    ["", "", "measured", expectation, "ratio"].map((title) => el("span.number.note", title));
  const drawRow = ({label, bars, key, format, measured, predicted}) => {
    const isExpected = predicted?.[key] > 0;
    return [
      el("span", label),
      bars,
      el("span.number", figure(measured, key, format)),
      el("span.number.note", isExpected ? figure(predicted, key, format) : "–"),
      el(
        "span.number",
        isExpected && [figure(measured, key, "amount", {per: [predicted, key]}), "×"]),
    ];
  };
  return el("div.rows", head, rows.map(drawRow));
}

/** A row of one number from each side. */
function compare(label, token, total, fields) {
  const part = (owner) => owner && [{key: token, value: owner[fields.key]}];
  return {label, bars: drawPair(part(fields.measured), part(fields.predicted), total), ...fields};
}

function describeSpeed({speed, plan, profile}) {
  const timed = {
    steady: () => ["the median of ", counted(speed, "timed_steps", "step")],
    profiled: () => ["the median of ", counted(speed, "timed_steps", "profiled step")],
    first: () => "with its warm-up",
  }[speed.timed]();
  const spread = speed.timed_steps >= 10 && [
    [" Eight in ten took from ", figure(speed, "fast_seconds", "seconds")],
    [" to ", figure(speed, "slow_seconds", "seconds"), "."],
  ];
  return el(
    "p.lede",
    ["A step took ", el("b", figure(speed, "step_seconds", "seconds")), ", ", timed, ": "],
    el("b", figure(speed, "step_seconds", "amount", {per: [plan, "step_seconds"]}), "×"),
    [" the predicted ", figure(plan, "step_seconds", "seconds"), "."],
    spread,
    !profile && [" Train with ", el("code", "--profile"), " to see where the time goes."],
  );
}

function listCauses({measured, predicted}) {
  return MEASURED_CAUSES.filter(({key}) => measured.time[key] > 0 || predicted?.time[key] > 0);
}

function drawWork(stage) {
  const columns = [
    {title: "Kernel or traffic", cell: (row) => el("code", figure(row, "name", "text"))},
    {title: "Calls", number: true, cell: (row) => figure(row, "calls", "integer")},
    {title: "Bytes", number: true, cell: (row) => row.bytes > 0 && figure(row, "bytes", "bytes")},
    {title: "Time", number: true, cell: (row) => figure(row, "seconds", "seconds")},
    {
      title: "Of a step",
      number: true,
      cell: (row) => figure(row, "seconds", "share", {per: [stage.measured, "seconds"]})
    },
  ];
  const rank = figure(stage.ranks, 0, "integer");
  return el(
    "details", el("summary", "What takes longest in a step of rank ", rank),
    table(columns, stage.work));
}

function drawCauses({profile}) {
  const content = el("div.causes");
  const show = (index) => {
    const stage = profile.stages[index];
    const [measured, predicted] = [stage.measured.time, stage.predicted?.time];
    const total = Math.max(...Object.values(measured), ...Object.values(predicted ?? {}));
    const rows = listCauses(stage).map(
      ({key, label}) => compare(label, key, total, {key, format: "seconds", measured, predicted}));
    // The traced steps need not be typical of the run.
    const whole =
      el("p.note", "A traced step took ", figure(stage.measured, "seconds", "seconds"), " in all.");
    setChildren(content, drawRows(rows, "predicted"), whole, drawWork(stage));
  };
  show(profile.busiest_stage);
  const steps = profile.first_step === profile.last_step
    ? "step "
    : ["the mean of steps ", figure(profile, "first_step", "integer"), " to "];
  const heading =
    el("h3", "Time by cause", el("span.note", steps, figure(profile, "last_step", "integer")));
  return el(
    "div", el("div.toolbar", heading, stagePicker(profile, profile.busiest_stage, show)), content);
}

function drawStageTimes({stages}) {
  const total = Math.max(
    ...stages.flatMap(({measured, predicted}) => [measured.seconds, predicted?.seconds ?? 0]));
  // The bubble goes last, so that the bars before it show how busy a stage is.
  const causes =
    MEASURED_CAUSES.toSorted((a, b) => (a.key === "pipeline") - (b.key === "pipeline"));
  const parts = (side) => side && causes.map(({key}) => ({key, value: side.time[key]}));
  const rows = stages.map((stage, index) => {
    const {measured, predicted} = stage;
    const describe = () => tooltipCard(
      `Stage ${index}`,
      listCauses(stage).map(
        ({key, label}) => [
          [swatch(key), label],
          [
            figure(measured.time, key, "seconds"),
            predicted?.time[key] > 0 &&
              el("span.note", "; ", figure(predicted.time, key, "seconds"), " predicted")
          ],
    ]));
    const bars = tooltip(drawPair(parts(measured), parts(predicted), total), describe);
    return {
      label: `stage ${index}`,
      bars,
      key: "busy_seconds",
      format: "seconds",
      measured,
      predicted
    };
  });
  const note = el("span.note", "the figures are without the bubble");
  return el(
    "div.stage-times", el("div.toolbar", el("h3", "Time by stage", note)),
    drawRows(rows, "predicted"));
}

function drawMemory({memory, plan, device}) {
  const byStage = memory.stages.length === plan.stages.length && plan.stages.length > 1;
  const sides = byStage
    ? memory.stages.map((stage, index) => [`stage ${index}`, stage, plan.stages[index]])
    : [["fullest rank", memory, plan]];
  const places = [["peak_bytes", "", "accent"], ["host_bytes", ", host", "swap"]];
  const total = Math.max(...[memory, plan].flatMap((side) => places.map(([key]) => side[key])));
  const rows = places.flatMap(
    ([key, place, token]) =>
      sides.filter(([, measured]) => measured[key] > 0)
        .map(
          ([label, measured, predicted]) =>
            compare(label + place, token, total, {key, format: "bytes", measured, predicted})));
  const what = device === "cpu" ? "the resident pages of a rank's arena"
                                : "all that the driver counts on a GPU";
  return el(
    "div.memory", el("div.toolbar", el("h3", "Peak memory", el("span.note", what))),
    drawRows(rows, "planned"));
}

registerView({
  kind: "run",
  id: "run-against",
  title: "Against the plan",
  order: 20,
  when: (run) => run.plan && run.speed,
  note: "Solid bars were measured, and hatched ones are the plan's.",
  draw(body, run) {
    const {profile} = run;
    const second =
      [profile?.stages.length > 1 && drawStageTimes(profile), run.memory && drawMemory(run)];
    setChildren(
      body, describeSpeed(run),
      el("div.columns", profile && drawCauses(run), el("div.stack", second)));
  },
});

registerView({
  kind: "run",
  id: "run-plan",
  title: "The plan",
  order: 30,
  when: (run) => run.plan,
  note: "All that follows was predicted before the run.",
  draw() {},
});
