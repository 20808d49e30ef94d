// Parts that several views use. Wherever one takes content, that is children as for `el`.

/** `[label, value]` rows; those that are false or null are skipped. */
function facts(rows) {
  return el(
    "dl.facts",
    rows.filter(Boolean).map(([label, value]) => [el("dt", label), el("dd", value)]),
  );
}

/** Each column is `{title, cell(row, index), number}`; numbers are set to the right. */
function table(columns, rows, {rowClass} = {}) {
  const align = (column) => ({class: column.number ? "number" : null});
  const head = columns.map((column) => el("th", {scope: "col", ...align(column)}, column.title));
  const body = rows.map((row, index) => {
    const cells = columns.map((column) => el("td", align(column), column.cell(row, index)));
    return el("tr", {class: rowClass?.(row)}, cells);
  });
  return el("div.scrolls", el("table", el("thead", el("tr", head)), el("tbody", body)));
}

/** As `table`, with all but the first `shown` rows behind a button. */
function foldedTable(columns, rows, shown) {
  const whole = table(columns, rows);
  if (rows.length <= shown + 2) return whole;
  const folded = [...whole.querySelectorAll("tbody tr")].slice(shown);
  const button = el("button.unfold", {type: "button", onclick: () => fold(!folded[0].hidden)});
  const fold = (isFolded) => {
    for (const row of folded) row.hidden = isFolded;
    button.textContent = isFolded ? `Show ${folded.length} more` : "Show fewer";
    button.setAttribute("aria-expanded", !isFolded);
  };
  fold(true);
  return [whole, button];
}

function swatch(token, {hatched = false} = {}) {
  return el("i.swatch", {class: hatched ? "hatched" : null, style: {"--fill": color(token)}});
}

/** Each item is `{key, label, hatched}`, where `key` names a colour. */
function legend(items) {
  return el("ul.legend", items.map((item) => el("li", swatch(item.key, item), item.label)));
}

/** An axis of the mesh, by name and colour. */
function axisChip(axis) {
  return el("span.chip", {title: AXIS_NAMES.get(axis)}, swatch(axis), axis);
}

/** Parts `{key, value, hatched}` end to end, in a track whose whole length is `total`. */
function stackedBar(parts, total) {
  const drawPart = ({key, value, hatched}) => el("i", {
    class: hatched ? "hatched" : null,
    style: {width: `${(100 * value) / total}%`, "--fill": color(key)},
  });
  return el("div.bar", parts.filter((part) => part.value > 0).map(drawPart));
}

/** A large figure over what it is. */
function headline(value, label) {
  return el("div.headline", el("div.headline-value", value), el("div.headline-label", label));
}

function copyButton(text, label = "Copy") {
  const button = el("button.copy", {type: "button", "aria-live": "polite"}, label);
  button.addEventListener("click", async () => {
    button.textContent = (await copyText(text)) ? "Copied" : "Cannot copy";
    setTimeout(() => (button.textContent = label), 1500);
  });
  return button;
}

/** A notebook's frame may lack the clipboard API, so the older command goes first. */
async function copyText(text) {
  const supply = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", supply);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", supply);
  return isCopied || navigator.clipboard?.writeText(text).then(() => true, () => false);
}

/** Text for a shell, with a button that copies it. */
function commandLine(text) {
  const breakAtCommas = (word) => word.split(/(?<=,)/).map((part) => el("span", part));
  const words = text.split(" ").map(breakAtCommas);
  return el("div.command", el("code", separated(words, " ")), copyButton(text));
}

/** One of `options`, each `{value, label}`: a row of buttons, or a menu if they are many. */
function picker(label, options, chosen, onChange) {
  if (options.length > 8) {
    const menu = el(
      "select",
      {onchange: () => onChange(options[menu.selectedIndex].value)},
      options.map((option) => el("option", {selected: option.value === chosen}, option.label)),
    );
    return el("label.picker", el("span", label), menu);
  }
  const choose = (value) => {
    for (const [index, button] of buttons.entries())
      button.setAttribute("aria-pressed", options[index].value === value);
    onChange(value);
  };
  const buttons = options.map(
    ({value, label}) => el(
      "button",
      {type: "button", "aria-pressed": String(value === chosen), onclick: () => choose(value)},
      label,
      ),
  );
  const group = {role: "group", "aria-label": label};
  return el("div.picker", group, el("span", label), el("div.segments", buttons));
}

/** Null if the plan has only one stage. */
function stagePicker(plan, chosen, onChange) {
  const options = plan.stages.map((_, stage) => ({value: stage, label: String(stage)}));
  return options.length > 1 ? picker("Stage", options, chosen, onChange) : null;
}

function findFullestStage(plan) {
  const peaks = plan.stages.map((stage) => stage.peak_bytes);
  return peaks.indexOf(Math.max(...peaks));
}

/** What a view shows in place of a part of `detail` that the plan lacks. */
function missingDetail(key) {
  return el(
    "p.empty",
    ["This plan has no ", el("code", `detail.${key}`), ". "],
    [el("code", "oslo plan --plan plan.json --html plan.html"), " works it out again."],
  );
}

/** A figure with its noun: "512 samples". */
function counted(owner, key, noun, plural = `${noun}s`) {
  return [figure(owner, key, "integer"), ` ${owner[key] === 1 ? noun : plural}`];
}
