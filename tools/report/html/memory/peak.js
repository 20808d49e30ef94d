// When a stage is fullest, and what it holds then.

const TASK_WORDS = new Map([
  ["forward", "the forward pass"],
  ["backward", "the backward pass"],
  ["input_grads", "the input gradients"],
  ["weight_grads", "the weight gradients"],
  ["count", "the count of labels"],
]);

function describeMoment(plan, peak) {
  const task = peak.work && [
    [", in ", TASK_WORDS.get(peak.work) ?? peak.work],
    plan.microbatches > 1 && "microbatch" in peak && ` of micro-batch ${peak.microbatch}`,
  ];
  const segment = plan.placements[peak.call]?.segment;
  const place = segment
    ? [", at call ", figure(peak, "call", "integer"), " (", el("code", segment), ")"]
    : peak.routine && [", in ", el("code", peak.routine)];
  const time = peak.seconds > 0 ? [figure(peak, "seconds", "seconds"), " into"] : "at the start of";
  return [time, " the step", task, place];
}

function describeFinding(plan, index) {
  const stage = plan.stages[index];
  const curve = plan.detail.memory.stages[index];
  const size = ({key}) => bytesAt(curve, key, curve.peak.sample);
  const largest = BANDS.reduce((most, band) => (size(band) > size(most) ? band : most));
  const isFullest = stage.peak_bytes === plan.peak_bytes;
  return [
    plan.stages.length > 1 ? `Stage ${index}${isFullest ? ", the fullest," : ""}` : "Each device",
    [" peaks at ", el("b", figure(stage, "peak_bytes", "bytes"))],
    stage.peak_bytes > plan.budget_bytes ? [", ", el("b.bad", "over"), " its "] : " of ",
    [figure(plan, "budget_bytes", "bytes"), ", ", describeMoment(plan, curve.peak), ". "],
    "Of that, ",
    figure(...locate(curve, largest.key, curve.peak.sample), "share", {per: [stage, "peak_bytes"]}),
    ` is ${largest.key === "reserve" ? "the reserve" : largest.label}.`,
  ];
}

function drawTensors(plan, index) {
  const stage = plan.stages[index];
  const {bytes, peak} = plan.detail.memory.stages[index];
  const tensors = peak.tensors.map((tensor) => ({...tensor, at: [tensor, "bytes"], tensor}));
  const rest = [
    {name: "smaller tensors and padding", at: [peak, "other_bytes"]},
    {name: "unused even now", kind: "gaps", at: [bytes, "gaps"]},
    {name: `${nameReserve(plan)}, estimated`, kind: "reserve", at: [bytes, "reserve"]},
  ];
  const size = ({at: [owner, key]}) => owner[key];
  const rows = [...tensors, ...rest].filter(size).sort((a, b) => size(b) - size(a));
  const describeKind = ({kind}) => kind && [swatch(kind), kind];
  const describeShape = ({shape, type}) => shape && `${shape.join("×") || "scalar"} ${type}`;
  const columns = [
    {title: "Tensor", cell: (row) => row.name},
    {title: "Bytes", number: true, cell: (row) => figure(...row.at, "bytes")},
    {
      title: "Share",
      cell: (row) => el(
        "div.share", figure(...row.at, "share", {per: [stage, "peak_bytes"]}),
        stackedBar([{key: row.kind, value: size(row)}], size(rows[0]))),
    },
    {title: "Kind", cell: describeKind},
    {
      title: "Count",
      number: true,
      cell: (row) => row.tensor && figure(row.tensor, "count", "integer")
    },
    {title: "Shape on a rank", cell: (row) => el("code", describeShape(row))},
  ];
  const whose = plan.stages.length > 1 ? `on stage ${index}; ` : "";
  return [
    el(
      "h3", "Alive at the peak",
      el("span.note", `${whose}these add up to `, figure(stage, "peak_bytes", "bytes"))),
    foldedTable(columns, rows, 10),
  ];
}
