// Where a stage's slices lie in its row, and which of them are large enough to open.

/** The pixels that a slice must have for each of its calls, or else for each of its parts. */
const [MIN_CALL_WIDTH, MIN_PART_WIDTH] = [1.5, 3];
/** In a closed row, tasks are plain blocks until they are this wide on average. */
const MIN_OPEN_TASK_WIDTH = 100;

/**
 * A row has the compute lane from `top` to `bottom`, and the `lanes` below it. A task and a call
 * put their parts under a header whose height is in `headers`.
 */
function layOutRows(stages, expanded, top) {
  const closedHeight = Math.max(4, Math.min(34, Math.floor(330 / stages.length)));
  const used = stages.map((stage) => findLoads(stage.body).map((load) => load.lane));
  return stages.map((stage, index) => {
    const isExpanded = expanded.has(index);
    const headers = isExpanded ? [24, 20] : [Math.min(15, Math.ceil(closedHeight / 2) + 2), 0];
    const row = {stage, isExpanded, headers, top, lanes: new Map()};
    top = row.bottom = top + (isExpanded ? 68 : closedHeight);
    if (isExpanded || closedHeight >= 10) {
      for (const lane of LANES.filter((lane) => used[index].includes(lane))) {
        const [gap, height] = isExpanded ? [3, 16]
          : closedHeight >= 30           ? [2, 4]
                                         : [row.lanes.size ? 0 : 1, 2];
        row.lanes.set(lane, [top + gap, (top += gap + height)]);
      }
    }
    row.end = top += isExpanded ? 14 : Math.ceil(closedHeight / 7);
    return row;
  });
}

/**
 * Tells `sink` of all in `row` that reaches into `span`, where `x` maps seconds to pixels:
 * - `box(slice, top, bottom)` for a slice, or its header;
 * - `shares(slice, top, bottom)` for parts that are too small to show;
 * - `load(slice, load, top, bottom)` for traffic among such parts.
 */
function walkRow(row, span, x, sink) {
  const scale = x(1) - x(0);
  const isWholeStep = x(row.stage.end) - x(0) <= x.range[1] + 1;
  const showsCalls = row.isExpanded ||
    (row.bottom - row.top >= 20 && !isWholeStep &&
     findMeanTask(row.stage) * scale >= MIN_OPEN_TASK_WIDTH);
  const walkInside = (parent, top, depth) => {
    visitSlices(parent, "parts", span, (part) => walk(part, top, depth));
    if (row.lanes.size === 0) return;
    visitSlices(
      parent, "traffic", span, (slice) => sink.box(slice, ...row.lanes.get(slice.activity.lane)));
  };
  const walk = (slice, top, depth) => {
    const {body, activity} = slice;
    if (!body?.parts.length) return sink.box(slice, top, row.bottom);
    const width = (slice.end - slice.start) * scale;
    const isWhole = activity.kind === "task" && !showsCalls;
    const below = isWhole ? row.bottom : top + (row.headers[depth] ?? 0);
    if (below > top) sink.box(slice, top, below);
    const needed =
      body.calls > 0 ? MIN_CALL_WIDTH * body.calls : MIN_PART_WIDTH * body.parts.length;
    if (!isWhole && width >= needed) return walkInside(slice, below, depth + 1);
    if (!isWhole) sink.shares(slice, below, row.bottom);
    if (row.lanes.size > 0)
      for (const load of findLoads(body)) sink.load(slice, load, ...row.lanes.get(load.lane));
  };
  walkInside(row.stage, row.top, 0);
}

/** The slice at a point of the plot, or the nearest within a few pixels. */
function findSlice(rows, x, left, y) {
  const row = rows.find(({top, end}) => y >= top && y < end);
  let found = null;
  let nearest = Infinity;
  const consider = (slice, top, bottom) => {
    const distance = Math.max(x(slice.start) - left, left - x(slice.end), 0) +
      2 * Math.max(top - y, y - bottom, 0);
    if (distance < Math.min(nearest, 5)) [found, nearest] = [{slice, top, bottom}, distance];
  };
  const load = (slice, _, top, bottom) => consider(slice, top, bottom);
  if (row)
    walkRow(row, [left - 3, left + 3].map(x.invert), x, {box: consider, shares: consider, load});
  return found;
}
