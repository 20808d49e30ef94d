// The rows under their axis, with an overview above, and what the pointer and the keys do there.

const AXIS_HEIGHT = 24;
const OVERVIEW_HEIGHT = 20;
const LANE_NAMES = {
  collectives: "collectives",
  transfers: "transfers",
  to_host: "to host",
  to_device: "from host"
};

class TimelineChart {
  /** `onChange` is called after each painting. */
  constructor(plan, onChange) {
    Object.assign(this, {plan, onChange, stages: readStages(plan), followed: null, path: []});
    this.zoom = new Zoom(plan.step_seconds, () => this.paint());
    this.expanded = new Set(this.stages.length === 1 ? [0] : []);
    /** The slice that the keys have come to. */
    this.cursor = null;

    this.canvas = el("canvas");
    this.outline = el("div.outline", {hidden: ""});
    this.plot = el(
      "div.plot", {
        tabindex: 0,
        role: "application",
        "aria-label":
          "The step's timeline. Arrows go from slice to slice, Enter zooms to one, plus and minus zoom, 0 shows all, and F follows a micro-batch.",
        "aria-describedby": "tooltip",
        onkeydown: (event) => this.handleKey(event),
        onpointerleave: (event) => event.pointerType === "touch" || this.mark(null),
        onblur: () => this.mark(null),
        ondblclick: (event) => this.zoomTo(event),
      },
      this.canvas, this.outline);
    this.overview = el("canvas");
    this.window = el("div.window");
    this.names = el("div.names");
    this.bubbles = el("div.bubbles");
    const strip = el("div.overview", {"aria-hidden": "true"}, this.overview, this.window);
    this.node =
      el("div.chart", strip, this.names, this.plot, this.stages.length > 1 && this.bubbles);

    tooltip(this.plot, (event) => this.mark(this.findAt(event)), {focusable: false});
    followGestures(this.plot, this.zoom, (event) => this.tap(event));
    followBrush(strip, this.zoom);
    this.layOut();
    responsive(this.plot, (width) => {
      Object.assign(this, {width, ink: makeInks()});
      this.paintOverview();
      this.paint();
    });
  }

  layOut() {
    this.rows = layOutRows(this.stages, this.expanded, AXIS_HEIGHT);
    const at = (top, bottom) => ({style: {top: `${(top + bottom) / 2}px`}});
    const stride = 2 ** Math.max(0, Math.ceil(Math.log2(this.stages.length / 32)));
    const named = this.rows.filter((row) => row.isExpanded || row.stage.stage % stride === 0);
    const findHead = ({top, bottom, isExpanded, headers}) =>
      at(top, isExpanded ? top + headers[0] : bottom);
    const drawName = (row) => {
      const {stage} = row.stage;
      const {top, bottom, headers: [task, call]} = row;
      const onclick = () => this.toggle(stage);
      const name = this.stages.length === 1 ? el("span", findHead(row), "tasks")
                                            : el(
                                                "button", {
                                                  type: "button",
                                                  onclick,
                                                  "aria-expanded": String(row.isExpanded),
                                                  "data-stage": stage,
                                                  title: "Show or hide its calls and lanes",
                                                  ...findHead(row)
                                                },
                                                `stage ${stage}`);
      return [
        name,
        row.isExpanded &&
          [
            el("span", at(top + task, top + task + call), "calls"),
            el("span", at(top + task + call, bottom), "kernels"),
            [...row.lanes].map(([lane, band]) => el("span", at(...band), LANE_NAMES[lane])),
          ]
      ];
    };
    const per = [this.plan, "step_seconds"];
    const drawBubble = (row) => el(
      "span", findHead(row),
      figure(this.plan.stages[row.stage.stage], "bubble_seconds", "share", {per}));
    setChildren(this.names, named.map(drawName));
    setChildren(this.bubbles, el("span", at(0, AXIS_HEIGHT - 4), "bubble"), named.map(drawBubble));
  }

  toggle(stage) {
    if (!this.expanded.delete(stage)) this.expanded.add(stage);
    this.layOut();
    this.paint();
    this.names.querySelector(`[data-stage="${stage}"]`)?.focus();
  }

  follow(microbatch) {
    this.followed = microbatch;
    this.path = microbatch === null ? [] : traceMicrobatch(this.stages, microbatch);
    this.paint();
  }

  paintOverview() {
    const {plan, ink, width, stages} = this;
    const height = OVERVIEW_HEIGHT / stages.length;
    const rows = stages.map(
      (stage, at) =>
        ({stage, top: at * height, bottom: (at + 1) * height, headers: [], lanes: new Map()}));
    const x = linearScale([0, plan.step_seconds], [0, width]);
    new Painter(
      prepareCanvas(this.overview, width, OVERVIEW_HEIGHT), {plan, ink, x, hasLabels: false})
      .paintRows(rows);
  }

  paint() {
    const {plan, ink, width, rows, zoom, followed} = this;
    if (!width) return;
    const context = prepareCanvas(this.canvas, width, rows.at(-1).end);
    const x = (this.x = linearScale([zoom.from, zoom.to], [0, width]));
    const painter = new Painter(context, {plan, ink, x, followed});
    const digits = Math.log10(zoom.to / zoom.width);
    for (const {value, label} of secondTicks(zoom.from, zoom.to, width / (90 + 8 * digits))) {
      const half = painter.measure(label) / 2;
      context.fillStyle = ink("line").css;
      context.fillRect(Math.round(x(value)), AXIS_HEIGHT - 5, 1, rows.at(-1).end - AXIS_HEIGHT);
      context.fillStyle = ink("ink-faint").css;
      context.fillText(label, Math.max(half, Math.min(width - half, x(value))), 11);
    }
    painter.paintRows(rows);
    painter.paintPath(rows, this.path);

    setStyle(
      this.window,
      {left: `${(100 * zoom.from) / zoom.length}%`, width: `${(100 * zoom.width) / zoom.length}%`});
    this.node.classList.toggle("whole", zoom.isWhole);
    Object.assign(this.plot.dataset, {from: zoom.from, to: zoom.to});
    this.outline.hidden = true;
    if (this.cursor && this.plot.matches(":focus-visible")) this.showCursor();
    this.onChange();
  }

  findAt({clientX, clientY}) {
    const {left, top} = this.plot.getBoundingClientRect();
    return findSlice(this.rows, this.x, clientX - left, clientY - top);
  }

  /** Outlines what `findSlice` gave, if anything, and returns its tooltip. */
  mark(found) {
    this.outline.hidden = !found;
    if (!found) return null;
    const {slice, top, bottom} = found;
    const [left, right] =
      [Math.max(0, this.x(slice.start)), Math.min(this.width, this.x(slice.end))];
    setStyle(this.outline, {
      left: `${left}px`,
      width: `${Math.max(0, right - left)}px`,
      top: `${top}px`,
      height: `${bottom - top}px`
    });
    return describeSlice(this.plan, slice);
  }

  toggleFollowing(slice) {
    const microbatch = findEnclosing(slice, "task")?.microbatch ?? null;
    if (this.plan.microbatches > 1) this.follow(microbatch === this.followed ? null : microbatch);
  }

  tap(event) {
    this.cursor = null;
    this.toggleFollowing(this.findAt(event)?.slice);
    this.mark(this.findAt(event));
  }

  zoomTo(event) {
    const found = this.findAt(event);
    if (found) this.zoom.fit(found.slice);
  }

  showCursor() {
    const {top, bottom} = this.rows[findStage(this.cursor).stage];
    const content = this.mark({slice: this.cursor, top, bottom});
    const box = this.outline.getBoundingClientRect();
    showTooltip(content, box.left + box.width / 2, box.bottom - 8);
  }

  /** Goes `along` a stage's slices, or `across` to the one at the same time in another stage. */
  moveCursor(along, across) {
    const {cursor, stages, zoom} = this;
    const stage = stages[cursor ? findStage(cursor).stage + across : 0];
    if (!stage) return;
    const parts = listParts(stage).filter(
      ({start, end}) => end - start >= zoom.width / this.width || start === cursor?.start);
    const time = cursor ? (cursor.start + cursor.end) / 2 : zoom.from;
    this.cursor =
      parts[parts.findIndex((part) => part.end > time) + (cursor ? along : 0)] ?? cursor;
    if (this.cursor) zoom.reveal(this.cursor);
    this.paint();
  }

  handleKey(event) {
    const {zoom} = this;
    const go = (along) => (event.shiftKey ? zoom.pan(along / 4) : this.moveCursor(along, 0));
    const act = new Map([
                  ["ArrowLeft", () => go(-1)],
                  ["ArrowRight", () => go(1)],
                  ["ArrowUp", () => this.moveCursor(0, -1)],
                  ["ArrowDown", () => this.moveCursor(0, 1)],
                  ["Enter", () => this.cursor && zoom.fit(this.cursor)],
                  ["+", () => this.magnify(2)],
                  ["=", () => this.magnify(2)],
                  ["-", () => this.magnify(0.5)],
                  ["0", () => zoom.show(0, Infinity)],
                  ["f", () => this.toggleFollowing(this.cursor)],
                  [
                    "Escape",
                    () => {
                      this.cursor = null;
                      this.follow(null);
                    }
                  ],
                ]).get(event.key);
    if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    act();
  }

  /** About the cursor, if it is in sight. */
  magnify(factor) {
    const {cursor, zoom} = this;
    const share = cursor ? ((cursor.start + cursor.end) / 2 - zoom.from) / zoom.width : -1;
    zoom.magnify(factor, share >= 0 && share <= 1 ? share : 0.5);
  }
}
