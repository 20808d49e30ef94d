// The partitioned IR of each distinct segment, with an anchor for each line.

const TOKENS =
  /("(?:[^"\\]|\\.)*")|(%[\w#]+)|(tensor<[^>]*>)|(\boslo\.collective \w+)|((?<=^\s*|= )(?:\w+\.\w+|return))/;
const ANCHOR = /ir-(\d+)-(\d+)$/;
const TOKEN_CLASSES = ["string", "value", "type", "collective", "op"];

function highlight(line) {
  const period = TOKEN_CLASSES.length + 1;
  return line.split(TOKENS).map((text, index) => {
    const kind = TOKEN_CLASSES[(index % period) - 1];
    return text && kind ? el(`span.${kind}`, text) : text || null;
  });
}

function drawListing(text, segment, marked) {
  if (!text)
    return el("p.empty", "The plan leaves this IR out, to stay small. The command gives it.");
  const drawLine = (line, index) => {
    const id = `ir-${segment}-${index + 1}`;
    const axis = line.match(/oslo\.collective .*?(\w+)}>/)?.[1];
    return el(
      "div.line",
      {
        id,
        class: marked.includes(index + 1) ? "marked" : null,
        style: axis &&
          {
            "--axis": color(axis)
          }
      },
      el("a", {href: `#${id}`, tabindex: -1}, index + 1),
      highlight(line),
    );
  };
  const lines = text.trimEnd().split("\n");
  return el("pre", {tabindex: 0, "aria-label": "The IR"}, el("div.lines", lines.map(drawLine)));
}

function quoteForShell(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

function spellCommand({source, model}) {
  const passes = "--oslo-log-routing --oslo-stack-weights --oslo-segment --oslo-autodiff " +
    "--oslo-plan=plan=plan.json --oslo-partition --oslo-epilogues";
  if (!source) return `oslo-opt model.mlir ${passes}`;
  const shape =
    ["batch", "seq", "dtype"].filter((key) => model[key]).map((key) => `--${key}=${model[key]}`);
  const words = [source.model, ...source.flags, ...shape].map(quoteForShell);
  return `oslo import ${words.join(" ")} | oslo-opt ${passes}`;
}

registerView({
  kind: "plan",
  id: "ir",
  title: "IR",
  note: "forward pass and gradients of each segment, with a rank's shapes",
  order: 70,
  draw(body, plan) {
    const texts = plan.detail?.ir;
    if (!texts) return setChildren(body, missingDetail("ir"));
    const toolbar = el("div.toolbar");
    const listing = el("div");
    const options = plan.segments.map(({name}, value) => ({value, label: name}));
    const list = (segment, lines = []) =>
      setChildren(listing, drawListing(texts[segment], segment, lines));
    const show = ({segment, lines}) => {
      setChildren(toolbar, picker("Segment", options, segment, list));
      list(segment, lines);
    };
    const follow = () => {
      const [id, segment, line] = location.hash.match(ANCHOR) ?? [];
      if (!id || !texts[segment] || document.getElementById(id)?.matches(".marked")) return;
      show({segment: Number(segment), lines: [Number(line)]});
      document.getElementById(id)?.scrollIntoView();
    };
    const note = el(
      "p.note", "With this plan as ", el("code", "plan.json"),
      ", this prints the whole module, with the constants that are left out above:");
    setChildren(body, toolbar, listing, el("div.whole", note, commandLine(spellCommand(plan))));
    show({segment: 0});
    follow();
    listen("ir", show);
    // It follows the dataflow, but a link to a line comes before that view's first choice.
    listen("call", ({call, isFirst}) => {
      if (!isFirst || !ANCHOR.test(location.hash)) show(plan.detail.graph.calls[call]);
    });
    addEventListener("hashchange", follow);
  },
});
