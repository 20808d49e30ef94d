// A plan made with --for: the other trainer's settings, and the headroom that was left for it.

const HEADROOM_PARTS = [
  ["state", "Weights and gradients"],
  ["kept", "Kept activations"],
  ["transient", "Transients, such as logits"],
  ["fixed", "PyTorch and buffers"],
];

function drawTrainerFile(title, text) {
  return el("div.file", [
    el("div.file-head", title, copyButton(text)),
    el("pre", {tabindex: 0}, text),
  ]);
}

function drawHeadroom({title, headroom}) {
  const parts = HEADROOM_PARTS.filter(([key]) => headroom[key] > 0);
  return [
    el(
      "p",
      [
        `The time is predicted with Oslo's kernels, not ${
          title}'s. The fullest device's reserve has `,
        el("b", figure(headroom, "bytes", "bytes")),
        ` of estimated headroom for what ${title} holds beyond Oslo:`,
      ]),
    facts(parts.map(([key, label]) => [label, figure(headroom, key, "bytes")])),
  ];
}

registerView({
  kind: "plan",
  id: "trainer",
  title: "Settings",
  note: ({trainer}) => `for ${trainer.title}, as of release ${trainer.version}`,
  order: 15,
  when: (plan) => Boolean(plan.trainer),
  draw(body, {trainer}) {
    const {settings} = trainer;
    const files = settings ? [
      drawTrainerFile(el("code", settings.file), settings.text),
      drawTrainerFile(el("span", "Start it on each node"), settings.command),
    ] : el("p.empty", "There are no settings, since no plan fits.");
    const notes = settings && el("ul", settings.notes.map((note) => el("li", note)));
    setChildren(body, el("div.sides", el("div", files), el("div", drawHeadroom(trainer), notes)));
  },
});
