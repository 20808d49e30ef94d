// The frame: views register here, and `drawPage` draws those of the document's kind.

const registeredViews = [];

/**
 * - `kind`: "plan", "comparison" or "run". The views of a run are followed by those of its `plan`.
 * - `id`: of its section, for links and as the scope of its CSS.
 * - `title`: its heading and its entry in the navigation. `bare` leaves the heading to the view.
 * - `note`: content beside the heading, or a function of the document that gives it.
 * - `order`: its place on the page.
 * - `when(document)`: whether to show it; by default, always.
 * - `draw(body, document)`: fills `body`, which is already on the page.
 */
function registerView(view) {
  registeredViews.push(view);
}

/** The top of a page: `title`, which is a string, and a line of content under it. */
function masthead(title, subtitle) {
  if (document.querySelector("h1"))
    return el("header.masthead", el("h2", title), el("p", subtitle));
  document.title = `${title} · Oslo`;
  return el("header.masthead", el("h1", title), el("p", subtitle));
}

/** Tells other views, which `listen` for `topic`. */
function announce(topic, detail) {
  dispatchEvent(new CustomEvent(`oslo:${topic}`, {detail}));
}

function listen(topic, handle) {
  addEventListener(`oslo:${topic}`, (event) => handle(event.detail));
}

/**
 * Calls `draw(width)` once `node` is on the page, and again when its width or the theme changes.
 * Returns a function that draws it again now.
 */
function responsive(node, draw) {
  let drawnWidth = 0;
  const redraw = () => {
    drawnWidth = node.clientWidth;
    if (drawnWidth > 0) draw(drawnWidth);
  };
  const refit = () => node.clientWidth !== drawnWidth && redraw();
  queueMicrotask(refit);
  // Drawing changes the height, which an observer must not do to what it observes.
  new ResizeObserver(() => requestAnimationFrame(refit)).observe(node);
  listen("theme", redraw);
  return redraw;
}

function drawSection({subject, ...view}, main) {
  const body = el("div.view-body");
  const note = typeof view.note === "function" ? view.note(subject) : view.note;
  const heading = !view.bare && el("header", el("h2", view.title), note && el("p.note", note));
  main.append(el("section.view", {id: view.id, "aria-label": view.title}, heading, body));
  // A plan may have been edited by hand. One view's failure spares the others.
  try {
    view.draw(body, subject);
  } catch (error) {
    console.error(error);
    setChildren(body, el("p.empty", `This part cannot be drawn from the JSON: ${error.message}`));
  }
}

function findViews(kind, subject) {
  return registeredViews
    .filter((view) => subject && view.kind === kind && (!view.when || view.when(subject)))
    .sort((a, b) => a.order - b.order)
    .map((view) => ({...view, subject}));
}

function drawPage() {
  const {kind} = document.getElementById("document").dataset;
  const views = findViews(kind, DOCUMENT);
  if (kind === "run") views.push(...findViews("plan", DOCUMENT.plan));
  const main = el("main");
  followTheme();
  document.body.append(drawNavigation(views, kind), main, tooltipBox);
  for (const view of views) drawSection(view, main);
  followScrolling();
  setTimeout(() => {
    document.getElementById(location.hash.slice(1))?.scrollIntoView();
    document.documentElement.dataset.ready = "";
  });
}
