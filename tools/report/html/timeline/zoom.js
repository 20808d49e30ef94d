// The span of time that is in sight, and the gestures that move it.

class Zoom {
  /** `onChange` is called in the next frame, once however often the span has moved. */
  constructor(length, onChange) {
    Object.assign(this, {length, onChange, from: 0, to: length, isDue: false});
  }

  get width() {
    return this.to - this.from;
  }

  get isWhole() {
    return this.width >= this.length * (1 - 1e-9);
  }

  clampWidth(width) {
    return Math.min(this.length, Math.max(width, 1000 * NANOSECOND));
  }

  show(from, width) {
    width = this.clampWidth(width);
    this.from = Math.max(0, Math.min(from, this.length - width));
    this.to = this.from + width;
    if (this.isDue) return;
    this.isDue = true;
    requestAnimationFrame(() => {
      this.isDue = false;
      this.onChange();
    });
  }

  /** Both count in shares of what is in sight. */
  pan(share) {
    this.show(this.from + share * this.width, this.width);
  }

  magnify(factor, share = 0.5) {
    const width = this.clampWidth(this.width / factor);
    this.show(this.from + share * (this.width - width), width);
  }

  fit({start, end}) {
    const width = this.clampWidth(1.1 * (end - start));
    this.show((start + end - width) / 2, width);
  }

  reveal({start, end}) {
    if (start < this.from || end > this.to) this.show((start + end - this.width) / 2, this.width);
  }
}

function findShare(node, clientX) {
  const {left, width} = node.getBoundingClientRect();
  return (clientX - left) / width;
}

/** A plain wheel and an upright swipe still scroll the page. `onTap` gets what was no drag. */
function followGestures(node, zoom, onTap) {
  const onWheel = (event) => {
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 16;
    const sideways = event.shiftKey                     ? event.deltaX || event.deltaY
      : Math.abs(event.deltaX) > Math.abs(event.deltaY) ? event.deltaX
                                                        : 0;
    // A trackpad's pinch comes as a wheel with Ctrl, in far smaller steps than a mouse's.
    if (event.ctrlKey || event.metaKey)
      zoom.magnify(
        2 ** -Math.max(-0.7, Math.min(0.7, (event.deltaY * pixels) / 70)),
        findShare(node, event.clientX));
    else if (sideways && !zoom.isWhole)
      zoom.pan((sideways * pixels) / node.clientWidth);
    else
      return;
    event.preventDefault();
    hideTooltip();
  };
  node.addEventListener("wheel", onWheel, {passive: false});

  const pointers = new Map();
  let travel = 0;
  const measure = () => {
    const [left, right] = [Math.min(...pointers.values()), Math.max(...pointers.values())];
    return [(left + right) / 2, Math.max(right - left, 20)];
  };
  node.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    travel = pointers.size > 0 ? Infinity : 0;
    pointers.set(event.pointerId, event.clientX);
    node.setPointerCapture(event.pointerId);
  });
  node.addEventListener("pointermove", (event) => {
    if (!pointers.has(event.pointerId)) return;
    const [middle, spread] = measure();
    pointers.set(event.pointerId, event.clientX);
    const [newMiddle, newSpread] = measure();
    travel += Math.abs(newMiddle - middle);
    zoom.pan((middle - newMiddle) / node.clientWidth);
    zoom.magnify(newSpread / spread, findShare(node, newMiddle));
    if (travel > 4) hideTooltip();
  });
  node.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
  node.addEventListener(
    "pointerup", (event) => pointers.delete(event.pointerId) && travel <= 4 && onTap(event));
}

/**
 * On a strip of the whole step, a drag moves the span if it starts within it, or else marks one.
 */
function followBrush(node, zoom) {
  let grip = null;
  const findTime = (event) =>
    Math.max(0, Math.min(1, findShare(node, event.clientX))) * zoom.length;
  node.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    const time = findTime(event);
    const slack = (6 / node.clientWidth) * zoom.length;
    const moves = !zoom.isWhole && time > zoom.from - slack && time < zoom.to + slack;
    grip = {time, moves, x: event.clientX, from: zoom.from, isDragged: false};
    node.setPointerCapture(event.pointerId);
  });
  node.addEventListener("pointermove", (event) => {
    if (!grip || !(grip.isDragged ||= Math.abs(event.clientX - grip.x) > 3)) return;
    const time = findTime(event);
    if (grip.moves)
      zoom.show(grip.from + time - grip.time, zoom.width);
    else
      zoom.show(Math.min(time, grip.time), Math.abs(time - grip.time));
  });
  node.addEventListener("pointerup", () => {
    if (grip && !grip.isDragged) zoom.show(grip.time - zoom.width / 2, zoom.width);
    grip = null;
  });
  node.addEventListener("pointercancel", () => (grip = null));
}
