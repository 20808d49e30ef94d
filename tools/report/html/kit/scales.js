// Scales, ticks and axes.

/** Maps `domain` to `range`; `invert` maps back. */
function linearScale(domain, range) {
  const slope = (range[1] - range[0]) / (domain[1] - domain[0] || 1);
  const scale = (value) => range[0] + (value - domain[0]) * slope;
  const invert = (position) => domain[0] + (position - range[0]) / slope;
  return Object.assign(scale, {domain, range, invert});
}

/** About `count` multiples of 1, 2 or 5 times a power of ten, from `low` to `high`. */
function niceTicks(low, high, count) {
  if (!(high > low)) return [low];
  const rough = (high - low) / Math.max(count, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => 1.42 * factor * power >= rough);
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({length}, (_, index) => Number(((first + index) * step).toPrecision(12)));
}

/** Ticks as `{value, label}`, round in a unit of `size` that is called `name`. */
function unitTicks(low, high, count, name = "", size = 1) {
  return niceTicks(low / size, high / size, count)
    .map((tick) => ({
           value: tick * size,
           label: tick === 0 ? "0"
                             : `${tick.toLocaleString("en-US", {maximumFractionDigits: 9})}${name}`,
         }));
}

function byteTicks(low, high, count) {
  const [name, size] = findByteUnit(high / 2);
  return unitTicks(low, high, count, ` ${name}`, size);
}

function secondTicks(low, high, count) {
  const [name, size] = high >= 1 ? ["s", 1] : high >= 1e-3 ? ["ms", 1e-3] : ["µs", 1e-6];
  return unitTicks(low, high, count, ` ${name}`, size);
}

/** Grid lines across the plot of the scales `x` and `y`, with labels below and to the left. */
function drawAxes(x, y, xTicks, yTicks) {
  const [left, right] = x.range;
  const [bottom, top] = y.range;
  return svg(
    "g.axes",
    xTicks.map(
      ({value, label}) =>
        [svg("line.grid", {x1: x(value), x2: x(value), y1: top, y2: bottom}),
         svg("text", {x: x(value), y: bottom + 17, "text-anchor": "middle"}, label),
  ]),
    yTicks.map(
      ({value, label}) =>
        [svg("line.grid", {x1: left, x2: right, y1: y(value), y2: y(value)}),
         svg("text", {x: left - 8, y: y(value) + 4, "text-anchor": "end"}, label),
  ]),
    svg("line.baseline", {x1: left, x2: right, y1: bottom, y2: bottom}),
  );
}
