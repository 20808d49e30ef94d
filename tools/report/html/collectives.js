// What a rank sends over each axis in a step, and how much of that time kernels do not hide.

const sumOf = (rows, key) => rows.reduce((sum, row) => sum + row[key], 0);
const nameKind = (kind) => kind.replace(/^(to|from)_/, "$1 ").replaceAll("_", "-");

/** Traffic that names no axis is with the host. */
function drawGroup(axes) {
  if (axes.length === 0) return el("span.chip", swatch("swap"), "host");
  return separated(axes.map(axisChip), " ");
}

function describeTraffic(plan, index) {
  const {traffic} = plan.stages[index];
  const who = plan.stages.length > 1 ? `A rank of stage ${index}` : "A rank";
  if (traffic.length === 0) return `${who} moves nothing.`;
  const exposed = sumOf(traffic, "exposed_seconds");
  const worst = traffic.reduce((a, b) => b.exposed_seconds > a.exposed_seconds ? b : a);
  const opening = [
    `${who} moves ${formatBytes(sumOf(traffic, "bytes"))} in a step, `,
    `which takes ${formatSeconds(sumOf(traffic, "seconds"))} on its links. `,
  ];
  if (exposed === 0) return [opening, "Kernels hide all of it."];
  const where = worst.axes.length ? `over ${worst.axes.join(", ")}` : "with the host";
  return [
    opening,
    el("b", `${formatSeconds(exposed)} is exposed`),
    `, ${formatShare(exposed / plan.step_seconds)} of the step`,
    traffic.length > 1 &&
      ["; the largest part, ", figure(worst, "exposed_seconds", "seconds"), ", is ", where],
    ".",
  ];
}

/** Sums of a number or two, such as the loss and the gradients' norm. */
const isScalar = ({kinds}) =>
  kinds.every(({kind, bytes, count}) => kind === "all_reduce" && bytes <= 16 * count);

function foldScalars(groups) {
  const kinds = groups.flatMap((group) => group.kinds);
  const sums =
    ["count", "bytes", "seconds", "exposed_seconds"].map((key) => [key, sumOf(kinds, key)]);
  const part = {kind: "all_reduce", ...Object.fromEntries(sums)};
  return {part, isFirst: true};
}

function drawTraffic(plan, traffic) {
  const longest = Math.max(...traffic.map((row) => Math.max(row.seconds, row.exposed_seconds)));
  const groups = traffic.filter((group) => !isScalar(group))
                   .sort((a, b) => b.exposed_seconds - a.exposed_seconds);
  // A group of one kind is one row. Others have their sum first.
  const rows = groups.flatMap((group) => {
    const kinds = group.kinds.map((part) => ({group, part, isFirst: group.kinds.length === 1}));
    return kinds.length === 1 ? kinds : [{group, part: group, isFirst: true}, ...kinds];
  });
  if (traffic.some(isScalar)) rows.push(foldScalars(traffic.filter(isScalar)));
  const drawBar = ({group, part}) => {
    const key = group ? group.axes.at(-1) ?? "swap" : "grey";
    const hidden = {key, value: part.seconds - part.exposed_seconds, hatched: true};
    return stackedBar([{key, value: part.exposed_seconds}, hidden], longest);
  };
  const measure = (title, key, format, per) => {
    const spell = (part) => FORMATS[format](part[key] / (per ? plan.step_seconds : 1));
    const cell = ({group, part}) =>
      key in part && (group ? figure(part, key, format, {per}) : spell(part));
    return {title, number: true, cell};
  };
  const key =
    [{key: "ink-soft", label: "exposed"}, {key: "ink-soft", label: "hidden", hatched: true}];
  const columns = [
    {
      title: "Over",
      cell: ({group, isFirst}) => isFirst && (group ? drawGroup(group.axes) : "scalars")
    },
    {title: "Operation", cell: ({part}) => part.kind ? nameKind(part.kind) : "in all"},
    measure("Count", "count", "integer"),
    measure("Bytes", "bytes", "bytes"),
    measure("On the link", "seconds", "seconds"),
    measure("Exposed", "exposed_seconds", "seconds"),
    measure("Of the step", "exposed_seconds", "share", [plan, "step_seconds"]),
    {title: legend(key), cell: drawBar},
  ];
  const rowClass = ({isFirst}) => isFirst ? "group" : "part";
  return el("div.traffic", table(columns, rows, {rowClass}));
}

function drawCalls(segments) {
  const rows = segments.flatMap(
    (segment) => segment.collectives.map((part, index) => ({segment, part, isFirst: index === 0})));
  if (rows.length === 0) return null;
  const columns = [
    {title: "Segment", cell: (row) => row.isFirst && figure(row.segment, "name", "text")},
    {
      title: "Calls",
      number: true,
      cell: (row) => row.isFirst && figure(row.segment, "calls", "integer")
    },
    {title: "Over", cell: ({part}) => drawGroup(part.axes)},
    {title: "Operation", cell: ({part}) => nameKind(part.kind)},
    {title: "Count", number: true, cell: ({part}) => figure(part, "count", "integer")},
    {title: "Bytes", number: true, cell: ({part}) => figure(part, "bytes", "bytes")},
  ];
  return el("details", el("summary", "In each call, for one micro-batch"), table(columns, rows));
}

/** The stage whose causes are the plan's `time`: it waits least for the others. */
function findBusiestStage(plan) {
  const waits = plan.stages.map(({traffic, bubble_seconds}) => {
    const transfers = traffic.flatMap(({kinds}) => kinds).filter(({kind}) => kind === "transfer");
    return bubble_seconds + sumOf(transfers, "exposed_seconds");
  });
  return waits.indexOf(Math.min(...waits));
}

registerView({
  kind: "plan",
  id: "collectives",
  title: "Collectives",
  note: "predicted, for one rank and one step",
  order: 50,
  when: (plan) => plan.stages.some((stage) => stage.traffic?.length > 0),
  draw(body, plan) {
    const lede = el("p.lede");
    const traffic = el("div");
    const show = (index) => {
      const rows = plan.stages[index].traffic;
      setChildren(lede, describeTraffic(plan, index));
      setChildren(traffic, rows.length > 0 && drawTraffic(plan, rows));
    };
    const busiest = findBusiestStage(plan);
    show(busiest);
    setChildren(body, lede, stagePicker(plan, busiest, show), traffic, drawCalls(plan.segments));
  },
});
