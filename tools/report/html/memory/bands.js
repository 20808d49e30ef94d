// The kinds of memory, and their stacked areas.

/** From the bottom. What never changes lies lowest, so that the changes stand on level ground. */
const BANDS = [
  {key: "reserve", label: "reserve"},
  {key: "gaps", label: "gaps of the packing"},
  {key: "optimizer", label: "optimizer state"},
  {key: "parameters", label: "parameters"},
  {key: "gradients", label: "gradients"},
  {key: "activations", label: "kept activations"},
  {key: "vacant", label: "room for activations"},
  {key: "working", label: "working buffers"},
];
const HOST_BAND = {
  key: "host",
  label: "host pool"
};

/** The owner and the key of a sample's bytes. One number stands for a series of equal ones. */
const locate = ({bytes}, key, sample) =>
  Array.isArray(bytes[key]) ? [bytes[key], sample] : [bytes, key];

function bytesAt(curve, key, sample) {
  const [owner, index] = locate(curve, key, sample);
  return owner[index];
}

const totalAt = (curve, bands, sample) =>
  bands.reduce((sum, {key}) => sum + bytesAt(curve, key, sample), 0);

const nameReserve = ({trainer}) =>
  trainer ? `CUDA, NCCL and what ${trainer.title} adds` : "CUDA and NCCL";

/** Against a far larger budget, the curve would be too low to read. */
const showsBudget = (peak, budget) => peak >= budget / 4;

/** The bands that are drawn, the top of the axis, and whether the budget lies on it. */
function frameDevices(plan) {
  const {stages} = plan.detail.memory;
  const hasBudget = showsBudget(plan.peak_bytes, plan.budget_bytes);
  const used = BANDS.filter(({key}) => stages.some(({bytes}) => [bytes[key]].flat().some(Boolean)));
  // A small model would be a thin line on top of its reserve.
  const hidesReserve = !hasBudget && stages.every(({bytes}) => bytes.reserve > plan.peak_bytes / 2);
  const bands = used.filter(({key}) => !hidesReserve || key !== "reserve");
  const peaks = stages.map((curve) => totalAt(curve, bands, curve.peak.sample));
  const ceiling = Math.max(...peaks, hasBudget ? plan.budget_bytes : 0);
  return {used, bands, ceiling, hasBudget, hidesReserve};
}

function frameHosts(plan) {
  const hasBudget = showsBudget(plan.host_bytes, plan.host_budget_bytes);
  const ceiling = Math.max(plan.host_bytes, hasBudget ? plan.host_budget_bytes : 0);
  return {used: [HOST_BAND], bands: [HOST_BAND], ceiling, hasBudget, isHost: true};
}

/** Each band is filled down to the axis, the highest first, so no seam shows between them. */
function drawBands(curve, bands, x, y) {
  const tops = curve.seconds.map(() => 0);
  const areas = bands.map(({key}) => {
    let path = `M${x.range[0]},${y(0)}`;
    let level = null;
    for (const [sample, seconds] of curve.seconds.entries()) {
      const top = y((tops[sample] += bytesAt(curve, key, sample))).toFixed(1);
      if (top !== level) path += `H${x(seconds).toFixed(1)}V${(level = top)}`;
    }
    return svg("path", {d: `${path}H${x.range[1]}V${y(0)}Z`, fill: color(key), "data-band": key});
  });
  return areas.reverse();
}
