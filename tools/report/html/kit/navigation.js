// The bar at the top: links to the views, the JSON, and the theme.

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  announce("theme");
}

function toggleTheme() {
  setTheme(document.documentElement.dataset.theme === "dark" ? "light" : "dark");
}

/** The system's theme holds until the reader chooses one. Paper is light. */
function followTheme() {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const follow = () => setTheme(dark.matches ? "dark" : "light");
  follow();
  dark.addEventListener("change", follow);
  // Nothing is drawn while printing, so the views take the paper's width and theme beforehand.
  addEventListener("beforeprint", () => {
    const {classList, dataset: {theme}} = document.documentElement;
    classList.add("printing");
    setTheme("light");
    const restore = () => {
      classList.remove("printing");
      setTheme(theme);
    };
    addEventListener("afterprint", restore, {once: true});
  });
}

function saveDocument(kind) {
  const text = document.getElementById("document").textContent;
  const href = URL.createObjectURL(new Blob([text], {type: "application/json"}));
  el("a", {href, download: `${kind}.json`}).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function drawNavigation(views, kind) {
  const icon = (path) =>
    svg("svg", {viewBox: "0 0 16 16", "aria-hidden": "true"}, svg("path", {d: path}));
  const button = (label, onclick, content) =>
    el("button", {type: "button", title: label, "aria-label": label, onclick}, content);
  const halfMoon = "M8 1a7 7 0 1 0 0 14A7 7 0 0 0 8 1zm0 1.4v11.2a5.6 5.6 0 0 1 0-11.2z";
  return el(
    "div.top",
    el("span.brand", icon("M0 1h10v4H0zM3 6h10v4H3zM6 11h10v4H6z"), "Oslo"),
    el("nav", views.map((view) => el("a", {href: `#${view.id}`}, view.title))),
    button("Save the JSON", () => saveDocument(kind), "JSON"),
    button("Switch between light and dark", toggleTheme, icon(halfMoon)),
  );
}

/** Marks the link of the view that is being read. */
function followScrolling() {
  const links = [...document.querySelectorAll(".top nav a")];
  const sections = [...document.querySelectorAll("section.view")];
  const mark = () => {
    const isReached = (section) => section.getBoundingClientRect().top < innerHeight / 3;
    const current = Math.max(0, sections.findLastIndex(isReached));
    for (const [index, link] of links.entries())
      link.setAttribute("aria-current", index === current);
    // On a narrow screen, the links scroll.
    const [first, link] = [links[0], links[current]];
    link?.parentNode.scrollTo({left: link.offsetLeft - first.offsetLeft - 24});
  };
  mark();
  addEventListener("scroll", mark, {passive: true});
}

// In a notebook's frame, "#id" would resolve against the notebook's address and leave the report.
addEventListener("click", (event) => {
  const target = event.target.closest?.("a[href^='#']")?.getAttribute("href");
  if (!target || location.protocol !== "about:") return;
  event.preventDefault();
  const node = document.getElementById(target.slice(1));
  if (node) scrollBy(0, node.getBoundingClientRect().top - 56);
});
