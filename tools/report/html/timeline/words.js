// What the slices are called, and what their tooltips say.

const WORKS = new Map([
  ["forward", {letter: "F", name: "Forward", token: "task-forward"}],
  ["backward", {letter: "B", name: "Backward", token: "task-backward"}],
  ["input_grads", {letter: "B", name: "Input gradients", token: "task-backward"}],
  ["weight_grads", {letter: "W", name: "Weight gradients", token: "task-weights"}],
  ["count", {letter: "C", name: "Counting labels", token: "update"}],
]);
const OTHER_WORK = {
  letter: "",
  name: "Update",
  token: "update"
};

const findWork = (activity) => WORKS.get(activity.work) ?? OTHER_WORK;
const nameCause = (key) => TIME_CAUSES.find((cause) => cause.key === key)?.label ?? key;
const nameStages = (stages) => `${stages.length > 1 ? "stages" : "stage"} ${stages.join(", ")}`;

function nameTraffic({name, axes}) {
  if (!axes) return name === "to_host" ? "copy to the host" : "copy from the host";
  return name === "transfer" ? "transfer" : `${name.replaceAll("_", "-")} over ${axes.join(", ")}`;
}

function nameCall(plan, {call, name}) {
  return plan.placements[call]?.segment ?? name;
}

/** What to write on a slice, from the longest to the shortest. */
function listLabels(plan, slice, isUnderOwnHeader) {
  const {activity, microbatch} = slice;
  switch (activity.kind) {
    case "task": {
      const {letter, name} = findWork(activity);
      const chunk =
        plan.layout.chunks > 1 ? [`${name} ${microbatch}, chunk ${activity.chunk}`] : [];
      return [...chunk, `${name} ${microbatch}`, `${letter}${microbatch}`, `${microbatch}`];
    }
    case "call": {
      const segment = nameCall(plan, activity);
      const layer = activity.module?.match(/\.(\d+)(\.|$)/)?.[1];
      const short = layer ? `${segment} ${layer}` : segment;
      return [`${short}, ${findWork(activity).name.toLowerCase()}`, short];
    }
    case "kernels":
      if (activity.cause === "update") return ["update"];
      return isUnderOwnHeader ? [formatSeconds(slice.end - slice.start)]
                              : listLabels(plan, slice.parent);
    case "wait":
      return [
        `waits for ${nameTraffic(activity)}`, nameTraffic(activity), `${activity.axes ?? "host"}`
      ];
    case "traffic":
      return [`${nameTraffic(activity)}, ${formatBytes(activity.bytes)}`, nameTraffic(activity)];
    case "fold":
      return [`${formatCount(activity.tasks, "more task")}, not drawn`, "…"];
    default:
      return [];
  }
}

function explainBubble(slice) {
  const {activity} = slice;
  if (!activity.name) return "It is done, and waits for the other stages to end the step.";
  const parts = listParts(findStage(slice));
  const next = parts.find((part) => part.activity.kind === "task" && part.end > slice.end);
  const then = next &&
    ` Next: ${findWork(next.activity).name.toLowerCase()} of micro-batch ${next.microbatch}.`;
  const cause = activity.from ? `${nameStages(activity.from)} to send`
    : activity.to ? `${nameStages(activity.to)} to receive`
                  : `the other stages to join the ${nameTraffic(activity)}`;
  return `It waits for ${cause}.${then ?? ""}`;
}

function explainCall(plan, slice) {
  const {work, call} = slice.activity;
  if (work === "forward" && findEnclosing(slice, "task").activity.work !== "forward")
    return "A replay: it runs again, so that the next call need not keep its input.";
  const remat = plan.placements[call]?.remat ?? "none";
  return work === "input_grads" && remat !== "none" ? `It recomputes activations (remat=${remat}).`
                                                    : null;
}

/** The first and the last of the model's calls within a task. */
function spanCalls(plan, task) {
  const calls = task.body.parts.map((part) => part.activity).filter((call) => "call" in call);
  const names = calls.map((call) => call.module ?? nameCall(plan, call));
  return [...new Set([names[0], names.at(-1)])].join(" to ");
}

/** `{title, rows, note}`: what a slice is and why it is there. */
function explainSlice(plan, slice) {
  const {activity} = slice;
  const capital = (text) => text[0].toUpperCase() + text.slice(1);
  switch (activity.kind) {
    case "task":
      return {
        title: `${findWork(activity).name} of micro-batch ${slice.microbatch}`,
        rows: [["runs", spanCalls(plan, slice) || "nothing of the model"]],
      };
    case "call":
      return {
        title: `${nameCall(plan, activity)}: ${findWork(activity).name.toLowerCase()}`,
        rows:
          [activity.module && ["module", activity.module], ["routine", el("code", activity.name)]],
        note: explainCall(plan, slice),
      };
    case "kernels": {
      const call = findEnclosing(slice, "call");
      const note = slice.body && "Traffic beside these kernels slows them.";
      if (activity.cause === "update")
        return {
          title: "Update",
          note: "Kernels on the state: clearing, casting, norms and the optimizer."
        };
      const module = call?.activity.module;
      return {
        title: call ? `Kernels of ${nameCall(plan, call.activity)}` : "Kernels",
        rows: [module && ["module", module]],
        note
      };
    }
    case "wait":
      return {
        title: `Waiting for the ${nameTraffic(activity)}`,
        note: "The next kernels cannot start before it ends, so this traffic is exposed."
      };
    case "bubble":
      return {title: "Bubble", note: explainBubble(slice)};
    case "traffic":
      return {
        title: capital(nameTraffic(activity)),
        rows: [
          activity.to && ["to", nameStages(activity.to)],
          activity.from && ["from", nameStages(activity.from)],
          activity.bytes > 0 && [activity.to ? "sends" : "size", formatBytes(activity.bytes)],
        ],
      };
    default:
      return {
        title: formatCount(activity.tasks, "task"),
        note: "They are left out to keep the plan small."
      };
  }
}

/** With as many digits as tell the start of `slice` from its end. */
function formatSpan({start, end}) {
  const [unit, size] = end >= 1 ? ["s", 1] : end >= 1e-3 ? ["ms", 1e-3] : ["µs", 1e-6];
  const digits = Math.min(9, Math.max(0, 2 - Math.floor(Math.log10((end - start) / size))));
  const [from, to] = [start, end].map((time) => (time ? (time / size).toFixed(digits) : "0"));
  return `${from} to ${to} ${unit}`;
}

function describeSlice(plan, slice) {
  const {title, rows = [], note} = explainSlice(plan, slice);
  const task = findEnclosing(slice, "task");
  const place = [
    plan.stages.length > 1 && `stage ${findStage(slice).stage}`,
    task && plan.layout.chunks > 1 && `chunk ${task.activity.chunk}`,
    task && task !== slice &&
      `${findWork(task.activity).name.toLowerCase()} of micro-batch ${task.microbatch}`,
  ].filter(Boolean);
  const seconds = slice.end - slice.start;
  const causes = slice.body?.time.length > 1 ? slice.body.time : [];
  return tooltipCard(
    title,
    [
      place.length > 0 && ["in", place.join(", ")],
      ...rows,
      ["when", formatSpan(slice)],
      ["takes", formatSeconds(seconds)],
      ...causes.map(
        ({key, share}) => [[swatch(key), nameCause(key)], formatSeconds(share * seconds)]),
    ],
    note,
  );
}
