// Paints rows on a canvas, in time that follows its width more than the number of slices.

/** Narrower marks are mixed into pixels, each by how much of one it covers. */
const MIN_MARK_WIDTH = 2.5;
/** Tasks that are narrower on average do not show their chunks, which would shimmer. */
const MIN_SHADED_WIDTH = 6;
const FONT_SIZE = 11;

/** Gives the canvas a size in CSS pixels, clears it, and returns its context. */
function prepareCanvas(canvas, width, height) {
  const size = [width, height].map((length) => Math.round(length * devicePixelRatio));
  if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
  canvas.style.height = `${height}px`;
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  return context;
}

/** The present theme's colours: `ink(token)` is `{css, rgb, text}`, where `text` shows on it. */
function makeInks() {
  const probe = el("canvas", {width: 1, height: 1}).getContext("2d", {willReadFrequently: true});
  const inks = new Map();
  return (token) => {
    if (!inks.has(token)) {
      probe.fillStyle = canvasColor(token);
      probe.fillRect(0, 0, 1, 1);
      const [red, green, blue] = probe.getImageData(0, 0, 1, 1).data;
      const isLight = 0.3 * red + 0.59 * green + 0.11 * blue > 135;
      inks.set(token, {
        css: `rgb(${red} ${green} ${blue})`,
        rgb: [red, green, blue],
        text: isLight ? "#15161a" : "#fff"
      });
    }
    return inks.get(token);
  };
}

/** A band of one pixel's columns, into which thin marks are mixed. */
class Strip {
  constructor(width, top, bottom) {
    Object.assign(this, {width, top, bottom, sums: new Float32Array(4 * width)});
  }

  add(left, right, [red, green, blue], opacity) {
    for (let x = Math.floor(left); x < right; ++x) {
      const cover = opacity * (Math.min(right, x + 1) - Math.max(left, x));
      this.sums[4 * x] += cover * red;
      this.sums[4 * x + 1] += cover * green;
      this.sums[4 * x + 2] += cover * blue;
      this.sums[4 * x + 3] += cover;
    }
  }

  getPixels() {
    const pixels = new ImageData(this.width, 1);
    for (let at = 0; at < this.sums.length; at += 4) {
      const cover = this.sums[at + 3];
      if (cover === 0) continue;
      for (let hue = 0; hue < 3; ++hue) pixels.data[at + hue] = this.sums[at + hue] / cover;
      // The root keeps a short message in sight.
      pixels.data[at + 3] = 255 * Math.sqrt(cover);
    }
    return pixels;
  }
}

function findToken(slice) {
  const {activity} = slice;
  switch (activity.kind) {
    case "task":
    case "call": {
      const {token} = findWork(activity);
      return token !== "update" && (activity.chunk ?? activity.call) % 2 ? `${token}-odd` : token;
    }
    case "kernels":
      return activity.cause === "compute" && slice.parent.activity ? findToken(slice.parent)
                                                                   : activity.cause;
    case "bubble":
      return "wash";
    case "fold":
      return "task-fold";
    default:
      return activity.cause;
  }
}

/**
 * A sink for `walkRow`. `x` maps seconds to pixels; slices of other micro-batches than `followed`
 * fade.
 */
class Painter {
  constructor(context, {plan, ink, x, followed = null, hasLabels = true}) {
    Object.assign(
      this, {context, plan, ink, x, followed, hasLabels, strips: new Map(), widths: new Map()});
    this.width = Math.ceil(x.range[1]);
    context.font = `500 ${FONT_SIZE}px ${getComputedStyle(document.body).fontFamily}`;
    context.textAlign = "center";
    context.textBaseline = "middle";
  }

  paintRows(rows) {
    for (this.row of rows) walkRow(this.row, this.x.domain, this.x, this);
    this.context.globalAlpha = 1;
    if (this.strips.size === 0) return;
    const strips = [...this.strips.values()];
    const sheet = el("canvas", {width: this.width, height: strips.length});
    for (const [y, strip] of strips.entries())
      sheet.getContext("2d").putImageData(strip.getPixels(), 0, y);
    this.context.imageSmoothingEnabled = false;
    for (const [y, {top, bottom}] of strips.entries())
      this.context.drawImage(sheet, 0, y, this.width, 1, 0, top, this.width, bottom - top);
  }

  /** Sets the opacity of `slice`, and gives its visible edges. */
  place(slice) {
    const isFaded =
      this.followed !== null && findEnclosing(slice, "task")?.microbatch !== this.followed;
    this.opacity = isFaded ? 0.22 : 1;
    return [Math.max(0, this.x(slice.start)), Math.min(this.width, this.x(slice.end))];
  }

  /** Tells whether the mark was wide enough to stand by itself. */
  fill(left, right, top, bottom, token, {strength = 1, gap = 0} = {}) {
    const {css, rgb} = this.ink(token);
    if (right - left < MIN_MARK_WIDTH) {
      const key = top * 2 ** 16 + bottom;
      if (!this.strips.has(key)) this.strips.set(key, new Strip(this.width, top, bottom));
      this.strips.get(key).add(left, right, rgb, strength * this.opacity ** 2);
      return false;
    }
    const snap = (position) => Math.round(position * devicePixelRatio) / devicePixelRatio;
    this.context.globalAlpha = Math.sqrt(strength) * this.opacity;
    this.context.fillStyle = css;
    this.context.fillRect(snap(left), top, snap(right) - snap(left) - gap, bottom - top);
    return true;
  }

  box(slice, top, bottom) {
    const [left, right] = this.place(slice);
    const {kind} = slice.activity;
    const gap = this.hasLabels && right - left >= 5 ? 1 / devicePixelRatio : 0;
    const isHeader = bottom < this.row.bottom;
    const isWholeTask = kind === "task" && !isHeader;
    const showsParity =
      !isWholeTask || this.x(findMeanTask(this.row.stage)) - this.x(0) >= MIN_SHADED_WIDTH;
    const token = showsParity ? findToken(slice) : findWork(slice.activity).token;
    const isWide = this.fill(left, right, top, isHeader ? bottom - 1 : bottom, token, {gap});
    if (!this.hasLabels) return;
    if (isWholeTask) this.foot(slice, left, right, top, bottom, gap);
    if (!isWide) return;
    if (kind === "bubble") return this.hatch(left, right - gap, top, bottom);
    if (bottom - top < FONT_SIZE - 1 || right - left < 8) return;
    // A task is spelled out only where its neighbours are likely to be too.
    const findMargin = (text) => (text.length <= 5 ? 2 : kind === "task" ? 70 : 8);
    const label = listLabels(this.plan, slice, this.row.isExpanded)
                    .find((text) => this.measure(text) <= right - left - findMargin(text));
    if (!label) return;
    this.context.fillStyle = this.opacity < 1 ? this.ink("ink").css : this.ink(token).text;
    this.context.fillText(label, (left + right - gap) / 2, (top + bottom - isHeader) / 2 + 0.5);
  }

  /** Covers a task from below with the share of its time that exposed traffic takes. */
  foot(task, left, right, top, bottom, gap) {
    let covered = 0;
    for (const {key, share} of task.body.time) {
      if (key === "compute" || key === "update") continue;
      const from = bottom - Math.round(covered * (bottom - top));
      const to = bottom - Math.round((covered += share) * (bottom - top));
      if (to < from) this.fill(left, right, to, from, key, {gap});
    }
  }

  /** Stacks the causes of its time, so that exposed traffic shows as a band under the kernels. */
  shares(slice, top, bottom) {
    const [left, right] = this.place(slice);
    const isThin = right - left < MIN_MARK_WIDTH;
    const gap = right - left >= 5 ? 1 / devicePixelRatio : 0;
    let y = top;
    for (const {key, share} of slice.body.time) {
      const token = key === "compute" ? findToken(slice) : key;
      if (isThin)
        this.fill(left, right, top, bottom, token, {strength: share});
      else
        this.fill(left, right, y, (y += share * (bottom - top)), token, {gap});
    }
  }

  load(slice, {cause, ticks}, top, bottom) {
    const [left, right] = this.place(slice);
    this.fill(left, right, top, bottom, cause, {strength: Math.min(1, ticks / slice.body.length)});
  }

  hatch(left, right, top, bottom) {
    const {context} = this;
    const height = bottom - top;
    context.save();
    context.beginPath();
    context.rect(left, top, right - left, height);
    context.clip();
    context.beginPath();
    for (let x = Math.floor((left - height) / 6) * 6; x < right; x += 6) {
      context.moveTo(x, bottom);
      context.lineTo(x + height, top);
    }
    context.strokeStyle = this.ink("bubble").css;
    context.lineWidth = 0.7;
    context.stroke();
    context.restore();
  }

  measure(text) {
    if (!this.widths.has(text)) this.widths.set(text, this.context.measureText(text).width);
    return this.widths.get(text);
  }

  /** Joins each of `tasks` to the next that needs its result. */
  paintPath(rows, tasks) {
    const {context, x} = this;
    const findMiddle = ({parent: {stage}}) => (rows[stage].top + rows[stage].bottom) / 2;
    const chain = tasks.filter(isOnPath);
    const clamp = (time) => Math.max(-1e6, Math.min(1e6, x(time)));
    context.beginPath();
    for (const [index, task] of chain.slice(1).entries()) {
      context.moveTo(clamp(chain[index].end), findMiddle(chain[index]));
      context.lineTo(clamp(task.start), findMiddle(task));
    }
    context.strokeStyle = this.ink("ink").css;
    context.lineWidth = 1.25;
    context.stroke();
  }
}
