// The top of a run's page: how far it came, and what it measured.

function describeState(run) {
  const {diverged, stopped, resumed_at: resumed} = run;
  const done = run.total_steps
    ? [figure(run, "steps", "integer"), " of ", counted(run, "total_steps", "step")]
    : counted(run, "steps", "step");
  const stop = (word) => [word, " after ", done, ": ", figure(stopped, "message", "text"), "."];
  const states = {
    finished: () => [el("b.good", "✓ Finished"), " its ", counted(run, "steps", "step"), "."],
    unfinished: () => [el("b", done), " done. It is still going, or was killed."],
    stopped: () => stop(el("b", "Stopped")),
    failed: () => stop(el("b.bad", "✕ Failed")),
    diverged: () =>
      [el("b.bad", "✕ Diverged"),
       [" at step ", figure(diverged, "step", "integer"), ": "],
       [figure(diverged, "message", "text"), "."],
  ],
    unknown: () => [counted(run, "steps", "step"), "."],
  };
  return [
    states[run.state](),
    resumed.length > 0 &&
      [
        resumed.length > 1 ? ` It resumed ${resumed.length} times, last` : " It resumed",
        [" at step ", figure(resumed, resumed.length - 1, "integer"), "."],
      ],
    run.skipped_steps > 0 &&
      [" It skipped ", counted(run, "skipped_steps", "step"), " whose gradients overflowed."],
    run.kept_best &&
      [
        " Its best checkpoint by ", figure(run.kept_best, "key", "text"), " is that of step ",
        figure(run.kept_best, "step", "integer"), "."
      ],
  ];
}

function drawRunHeadlines({loss, validation = [], speed = {}, memory, plan}) {
  const beside = (key, format, word) => plan && ["; ", figure(plan, key, format), ` ${word}`];
  const unit = "tokens_per_second" in speed ? "tokens" : "samples";
  return el(
    "div.headlines",
    loss &&
      headline(figure(loss, "last", "precise"), ["loss, from ", figure(loss, "first", "precise")]),
    validation.filter(({key}) => key !== "val_perplexity")
      .map(
        (metric) => headline(
          figure(metric, "last", "precise"),
          [
            metric.key, "; at best ", figure(metric, "best", "precise"), ", at step ",
            figure(metric, "best_step", "integer")
          ])),
    "step_seconds" in speed &&
      headline(
        figure(speed, "step_seconds", "seconds"),
        ["a step", beside("step_seconds", "seconds", "predicted")]),
    "mfu" in speed &&
      [
        headline(figure(speed, `${unit}_per_second`, "large"), `${unit} a second`),
        headline(figure(speed, "mfu", "share"), ["MFU", beside("mfu", "share", "predicted")]),
      ],
    memory &&
      headline(
        figure(memory, "peak_bytes", "bytes"),
        ["on the fullest rank", beside("peak_bytes", "bytes", "planned")]),
  );
}

registerView({
  kind: "run",
  id: "run",
  title: "Run",
  bare: true,
  order: 0,
  draw(body, run) {
    const hardware = run.device && counted(run, "ranks", run.device === "cpu" ? "CPU rank" : "GPU");
    const subtitle = [run.plan?.model.name, hardware ? ["measured on ", hardware] : "measured"];
    setChildren(
      body,
      masthead(run.name, separated(subtitle, " · ")),
      el("p.state", describeState(run)),
      drawRunHeadlines(run),
    );
  },
});
