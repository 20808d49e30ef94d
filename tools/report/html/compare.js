// Plans side by side: under a plan's `versus`, and as a page of their own.

const isFromFiles = (comparison) => comparison.kind === "comparison";

function drawGap(gaps, key, format) {
  // A gap between shares would be read as a ratio.
  if (format === "share") return null;
  return gaps[key] === 0 ? null : [gaps[key] > 0 && "+", figure(gaps, key, format)];
}

/** To the right of the middle where the rival takes more. */
function drawGapBar(gap, widest, key) {
  const style = {width: `${(50 * Math.abs(gap)) / widest}%`, "--fill": color(key)};
  return el("div.gap", gap !== 0 && el(gap > 0 ? "i.more" : "i.less", {style}));
}

/** Each of `rows` is `{label, group, key, format, isTotal}`; `group` is within `figures`. */
function drawTerms(base, rival, title, rows) {
  const within = (figures, {group}) => (group ? figures[group] : figures);
  const shown = rows.filter((row) => [base, rival].some((s) => within(s.figures, row)[row.key]));
  const gapOf = (row) => within(rival.gaps, row)[row.key];
  const widest = Math.max(...shown.filter((row) => row.group).map((row) => Math.abs(gapOf(row))));
  const valueColumn = (side) => ({
    title: side.name,
    number: true,
    cell(row) {
      const figures = within(side.figures, row);
      return figures[row.key] ? figure(figures, row.key, row.format) : el("span.faint", "–");
    },
  });
  const columns = [
    {title, cell: (row) => [row.group && swatch(row.key), row.label]},
    valueColumn(base),
    valueColumn(rival),
    {
      title: "difference",
      number: true,
      cell: (row) => drawGap(within(rival.gaps, row), row.key, row.format),
    },
    {title: "", cell: (row) => row.group && drawGapBar(gapOf(row), widest, row.key)},
  ];
  return el("div.terms", table(columns, shown, {rowClass: (row) => (row.group ? null : "total")}));
}

/** One bar for each plan, on one scale. */
function drawBars(sides, {group, parts, total, format, limit}) {
  const limits = sides.map((side) => (limit ? side[limit] : 0));
  const most = Math.max(...sides.map((side) => side.figures[total]));
  // Against a far larger budget, the bars would be too short to read.
  const scale = Math.max(most, ...limits.filter((bytes) => bytes <= 4 * most));
  const drawSide = (side, index) => {
    const figures = side.figures[group];
    const bar = stackedBar(parts.map(({key}) => ({key, value: figures[key]})), scale);
    const describe = () => tooltipCard(
      side.name,
      parts.filter(({key}) => figures[key] > 0)
        .map(({key, label}) => [[swatch(key), label], figure(figures, key, format)]));
    const showsLimit = limits[index] > 0 && limits[index] <= scale;
    const mark = showsLimit && el("i.limit", {style: {left: `${(100 * limits[index]) / scale}%`}});
    const size = figure(side.figures, total, format);
    const isOver = limit && side.figures[total] > limits[index];
    return [
      el("span", side.name),
      tooltip(el("div.track", bar, mark), describe),
      el("span.number", isOver ? el("b.bad", size, "!") : size),
    ];
  };
  return el("div.bars", sides.map(drawSide));
}

function drawTime(comparison, base, rival) {
  const bars = {group: "time", parts: TIME_CAUSES, total: "step_seconds", format: "seconds"};
  return el("div", [
    el("h3", "Time of a step", el("span.note", "predicted, on the busiest stage")),
    drawBars([base, rival], bars),
    drawTerms(
      base, rival, "cause",
      [
        ...TIME_CAUSES.map((cause) => ({...cause, group: "time", format: "seconds"})),
        {label: "step", key: "step_seconds", format: "seconds"},
        {label: `${comparison.unit} a second`, key: "per_second", format: "large"},
        {label: "MFU", key: "mfu", format: "share"},
      ]),
  ]);
}

function drawMemory(base, rival) {
  const bars = {
    group: "memory",
    parts: MEMORY_KINDS,
    total: "peak_bytes",
    format: "bytes",
    limit: "budget_bytes",
  };
  return el("div", [
    el("h3", "Memory of the fullest device", el("span.note", "planned")),
    drawBars([base, rival], bars),
    drawTerms(
      base, rival, "kind",
      [
        ...MEMORY_KINDS.map((kind) => ({...kind, group: "memory", format: "bytes"})),
        {label: "peak", key: "peak_bytes", format: "bytes"},
        {label: "on the host", key: "host_bytes", format: "bytes"},
      ]),
  ]);
}

/** A row for `facts`, as in "tp 1 → 8", from the base to the rival. */
function describeDifferences(label, differences) {
  const describe = (difference) => el("li", [
    el("span.faint", `${difference.key} `),
    [figure(difference, "base", "text"), " → ", el("b", figure(difference, "rival", "text"))],
  ]);
  return differences.length > 0 && [label, el("ul.differences", differences.map(describe))];
}

function describeSide(comparison, side) {
  const origin = isFromFiles(comparison) && [" ", el("code.faint", side.origin)];
  const warning = !side.fits && [" ", el("b.bad", "does not fit")];
  return [side.name, [figure(side, "description", "text"), origin, warning]];
}

function drawRival(comparison, rival) {
  const {base} = comparison;
  const tone = rival.wins ? "wins" : rival.fits ? null : "fails";
  const verdict = el("p.lede.verdict", {class: tone}, figure(rival, "verdict", "text"));
  if (!rival.figures) return verdict;
  return [
    verdict,
    rival.wins && !rival.job_differences.length && commandLine(`--pin ${rival.pins}`),
    facts([
      ...[base, rival].map((side) => describeSide(comparison, side)),
      describeDifferences("job", rival.job_differences),
      describeDifferences("pins", rival.layout_differences),
    ]),
    el("div.columns", drawTime(comparison, base, rival), drawMemory(base, rival)),
  ];
}

function drawRivals(comparison) {
  const {rivals} = comparison;
  const shown = el("div.rival");
  const show = (index) => setChildren(shown, drawRival(comparison, rivals[index]));
  const options = rivals.map((rival, value) => ({value, label: rival.origin}));
  show(0);
  return [rivals.length > 1 && picker("Plan", options, 0, show), shown];
}

registerView({
  kind: "plan",
  id: "compare",
  title: "Versus",
  note: ({versus}) => versus.rivals.length === 1 && el("code", versus.rivals[0].origin),
  order: 2,
  when: (plan) => plan.versus,
  draw: (body, plan) => setChildren(body, drawRivals(plan.versus)),
});

registerView({
  kind: "comparison",
  id: "compare",
  title: "Comparison",
  bare: true,
  order: 0,
  draw(body, comparison) {
    const name = (side) => side.origin.split("/").slice(-2).join("/");
    const title = `${name(comparison.base)} versus ${comparison.rivals.map(name).join(", ")}`;
    const subtitle = "Stored plans, side by side; all times are predicted";
    setChildren(body, masthead(title, subtitle), drawRivals(comparison));
  },
});
