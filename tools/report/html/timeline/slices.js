// Reads `detail.timeline`. A slice is `{activity, body, start, end, parent, microbatch}`, in
// seconds from the start of the step. Only those that are looked at are ever made.

const LANES = ["collectives", "transfers", "to_host", "to_device"];
const NANOSECOND = 1e-9;

/** The slice of each stage's whole step. */
function readStages(plan) {
  const {causes, activities, stages} = plan.detail.timeline;
  const bodies = [];
  const readBody = ({time, parts = [], traffic = [], microbatches = []}) => {
    const body = {length: 0, parts: [], traffic: []};
    let tasks = 0;
    for (const [number, length, inside] of parts) {
      const activity = activities[number];
      const microbatch = activity.kind === "task" ? microbatches[tasks++] : undefined;
      const from = body.length;
      body.length += length;
      body.parts.push({activity, body: bodies[inside - 1], from, to: body.length, microbatch});
    }
    body.calls = body.parts.filter(({activity}) => activity.kind === "call").length;
    let from = 0;
    for (const [number, gap, length] of traffic)
      body.traffic.push({activity: activities[number], from: (from += gap), to: from + length});
    const total = time.reduce((sum, ticks) => sum + ticks, 0);
    body.time = causes.map((key, at) => ({key, ticks: time[at], share: time[at] / total}))
                  .filter(({ticks}) => ticks > 0);
    return body;
  };
  // A body comes after those that it names.
  for (const body of plan.detail.timeline.bodies) bodies.push(readBody(body));
  return stages.map(
    (body, stage) => ({stage, body: readBody(body), start: 0, end: plan.step_seconds}));
}

/** Calls `visit` with those of a slice's "parts" or "traffic" that reach into `[from, to]`. */
function visitSlices(parent, list, [from, to], visit) {
  const scale = (parent.end - parent.start) / (parent.body.length || 1);
  for (const entry of parent.body[list]) {
    const start = parent.start + entry.from * scale;
    if (start > to) break;
    const end = parent.start + entry.to * scale;
    if (end < from) continue;
    const {activity, body, microbatch} = entry;
    visit({activity, body, start, end, parent, microbatch});
  }
}

function listParts(parent) {
  const parts = [];
  visitSlices(parent, "parts", [-Infinity, Infinity], (part) => parts.push(part));
  return parts;
}

/** The traffic anywhere in `body`, as the ticks for which each lane serves each cause. */
function findLoads(body) {
  if (body.loads) return body.loads;
  const loads = new Map();
  const add = ({lane, cause}, ticks) => {
    const key = `${lane} ${cause}`;
    loads.set(key, {lane, cause, ticks: ticks + (loads.get(key)?.ticks ?? 0)});
  };
  for (const {activity, from, to} of body.traffic) add(activity, to - from);
  for (const part of body.parts)
    for (const load of part.body ? findLoads(part.body) : []) add(load, load.ticks);
  return (body.loads = [...loads.values()]);
}

/** In seconds. */
function findMeanTask(stage) {
  if (stage.meanTask) return stage.meanTask;
  const tasks = listParts(stage).filter(({activity}) => activity.kind === "task");
  return (
    stage.meanTask = tasks.reduce((sum, task) => sum + task.end - task.start, 0) / tasks.length);
}

/** The slice, or the nearest above it, that is of `kind`. */
function findEnclosing(slice, kind) {
  while (slice && slice.activity?.kind !== kind) slice = slice.parent;
  return slice;
}

function findStage(slice) {
  return slice.parent ? findStage(slice.parent) : slice;
}

/** The input gradients of the first part go nowhere, so they need not wait for their turn. */
function isOnPath({activity: {work, part}}) {
  return work === "forward" || work === "backward" || (work === "input_grads" && part > 0);
}

/** The tasks that work on a micro-batch, by their starts. */
function traceMicrobatch(stages, microbatch) {
  return stages.flatMap(listParts)
    .filter((task) => task.microbatch === microbatch && task.activity.work !== "count")
    .sort((a, b) => a.start - b.start);
}
