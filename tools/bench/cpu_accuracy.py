#!/usr/bin/env python3
"""Compare predicted step times with real runs on one and two CPU ranks.

It calibrates this machine, builds each model under several pins and under none, and runs the
binaries in turns. No factor is fitted. Let nothing else run meanwhile.

With --work, the binaries and the times are kept, and single steps can be repeated. After a
change to the cost model, `cpu_accuracy.py --work DIR calibrate report` needs no new runs.
"""

import argparse
import itertools
import json
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from workloads import REPOSITORY, BenchmarkError, Workload, gpt2, llama, positive, run

RANKS = (1, 2)
STEPS = ("calibrate", "build", "measure", "report")
PLAIN = {"remat": "none", "swap": "none"}


def decoder(family: str, width: int, layers: int, vocabulary: int, **more: int) -> dict[str, Any]:
    heads = {"num_attention_heads": width // 32, "num_key_value_heads": 2}
    return llama(width, layers, vocab_size=vocabulary, **heads) | {"model_type": family, **more}


DROPOUT = {"attn_pdrop": 0.1, "embd_pdrop": 0.1, "resid_pdrop": 0.1}
LANGUAGE_MODELS = [
    Workload("gpt2", 4, 96, gpt2(vocab_size=2048, n_embd=256, n_layer=4, n_head=4)),
    Workload("llama-long", 4, 512, decoder("llama", 128, 2, 1024)),
    Workload("llama-wide", 4, 32, decoder("llama", 768, 2, 2000)),
    Workload(
        "gpt2-dropout", 16, 64, gpt2(vocab_size=500, n_embd=96, n_layer=6, n_head=6) | DROPOUT
    ),
    Workload("mixtral", 8, 96, decoder("mixtral", 192, 2, 1024, num_local_experts=4)),
    Workload("mistral", 4, 192, decoder("mistral", 192, 3, 3000, sliding_window=64)),
]
IMAGES, SIDE, CHANNELS, CLASSES = 16, 32, (3, 48, 48, 96, 96, 192), 10


def convolutional_model() -> str:
    """A classifier of images, whose layers halve the side wherever they widen."""

    def tensor(*shape: int) -> str:
        return f"tensor<{'x'.join(map(str, shape))}xf32>"

    side, given = SIDE, tensor(IMAGES, CHANNELS[0], SIDE, SIDE)
    lines = [f'%x0 = oslo.input "images" : {given}']
    for i, (inputs, outputs) in enumerate(itertools.pairwise(CHANNELS)):
        stride = 2 if i > 0 and outputs > inputs else 1
        side //= stride
        taps, result = tensor(outputs, inputs, 3, 3), tensor(IMAGES, outputs, side, side)
        lines += [
            f'%w{i} = oslo.parameter "{i}.weight" normal(0.0, 0.05) : {taps}',
            f"%c{i} = oslo.convolution forward %x{i}, %w{i} strides [{stride}, {stride}]",
            f"    padding [1, 1] dilations [1, 1] : ({given}, {taps}) -> {result}",
            f'%x{i + 1} = oslo.map "bchw->bchw" math.tanh(%c{i}) : ({result}) -> {result}',
        ]
        given = result
    head, logits = tensor(CHANNELS[-1], side, side, CLASSES), tensor(IMAGES, CLASSES)
    labels, terms = f"tensor<{IMAGES}xi32>", tensor(IMAGES)
    lines += [
        f'%labels = oslo.input "labels" below {CLASSES} : {labels}',
        f'%head = oslo.parameter "head" normal(0.0, 0.01) : {head}',
        f'%logits = oslo.contract "bchw,chwk->bk" %x{len(CHANNELS) - 1}, %head',
        f"    : ({given}, {head}) -> {logits}",
        f"%terms = oslo.cross_entropy %logits, %labels : ({logits}, {labels}) -> {terms}",
        f"oslo.loss %terms : {terms}",
    ]
    return "\n".join(["oslo.model @cnn version 1 {", *lines, "}"])


@dataclass(frozen=True)
class Model:
    name: str
    batch: int
    arguments: tuple[object, ...]
    data: Path


def write_models(folder: Path) -> Iterator[Model]:
    for workload in LANGUAGE_MODELS:
        config, data = folder / workload.name / "config.json", folder / f"{workload.name}.npy"
        config.parent.mkdir(exist_ok=True)
        config.write_text(json.dumps(workload.config))
        np.save(data, workload.tokens())
        shape = (config, "--batch", workload.batch, "--seq", workload.seq)
        yield Model(workload.name, workload.batch, shape, data)
    random = np.random.default_rng(0)
    images = random.standard_normal((IMAGES, CHANNELS[0], SIDE, SIDE), np.float32)
    labels = random.integers(CLASSES, size=IMAGES, dtype=np.int32)
    save_file({"images": images, "labels": labels}, folder / "cnn.safetensors")
    (folder / "cnn.mlir").write_text(convolutional_model())
    yield Model("cnn", IMAGES, (folder / "cnn.mlir",), folder / "cnn.safetensors")


def list_pins(ranks: int, batch: int) -> list[str]:
    """The first leaves all to the search."""
    layouts: list[dict[str, object]] = [
        {"microbatch": batch},
        {"microbatch": batch // 4},
        {"microbatch": batch // 2, "remat": "full"},
    ]
    if ranks > 1:
        share = batch // ranks
        layouts = [
            {"dp": ranks, "microbatch": share, "zero": 0},
            {"dp": ranks, "microbatch": share, "zero": 1},
            {"dp": ranks, "microbatch": share // 2, "zero": 3},
            {"tp": ranks, "microbatch": batch},
            {"pp": ranks, "microbatch": batch // 4, "schedule": "1f1b"},
        ]
    return ["", *(",".join(f"{k}={v}" for k, v in (PLAIN | pins).items()) for pins in layouts)]


@dataclass(frozen=True)
class Case:
    model: Model
    ranks: int
    pins: str
    folder: Path

    def read_plan(self) -> Any:
        return json.loads((self.folder / "plan.json").read_text())

    def read_times(self) -> list[float]:
        times = [float(line) for line in (self.folder / "times").read_text().split()]
        if not times:
            raise BenchmarkError(f"{self.folder.name} has no times; run the step `measure`")
        return times


class Benchmark:
    def __init__(self, args: argparse.Namespace, work: Path) -> None:
        self.args, self.work = args, work
        self.cases = [
            Case(model, ranks, pins, work / f"{model.name}-{ranks}-{pins or 'chosen'}")
            for model in write_models(work)
            if not args.models or model.name in args.models
            for ranks in RANKS
            for pins in list_pins(ranks, model.batch)
        ]
        if not self.cases:
            raise BenchmarkError(f"there is no model called {' or '.join(args.models)}")

    def cluster(self, ranks: int) -> Path:
        return self.work / f"cluster-{ranks}.json"

    def calibrate(self) -> None:
        for ranks in RANKS:
            run(self.args.oslo, "calibrate", f"--cluster=local:{ranks}", "-o", self.cluster(ranks))

    def plan(self, command: str, case: Case, *flags: object) -> None:
        pins = ("--pin", case.pins) if case.pins else ()
        cluster = ("--cluster", self.cluster(case.ranks))
        plan = ("--json", case.folder / "plan.json")
        run(self.args.oslo, command, *case.model.arguments, *cluster, *pins, *plan, *flags)

    def build(self) -> None:
        for case in self.cases:
            self.plan("build", case, "-o", case.folder / "trainer")
            (case.folder / "times").write_text("")

    def measure(self) -> None:
        """Adds to the times of earlier rounds."""
        for _ in range(self.args.rounds):
            for case in self.cases:
                with tempfile.TemporaryDirectory(dir=self.work) as out:
                    run(
                        *(case.folder / "trainer", "fit", "--data", case.model.data, "--no-save"),
                        *("--steps", 1 + self.args.steps, "--out", out),
                    )
                    # The first step also faults the arena in.
                    log = Path(out, "log.jsonl").read_text().splitlines()[1:]
                with (case.folder / "times").open("a") as times:
                    times.writelines(f"{json.loads(line)['step_s']}\n" for line in log)

    def predict(self, case: Case) -> float:
        """Of the plan that was built, on the latest calibration."""
        plan = case.read_plan() | {"cluster": json.loads(self.cluster(case.ranks).read_text())}
        path = case.folder / "recalibrated.json"
        path.write_text(json.dumps(plan))
        reply = run(self.args.oslo, "plan", *case.model.arguments, "--plan", path, "--json", "-")
        return float(json.loads(reply.stdout)["step_seconds"])

    def list_distinct(self) -> list[list[Case]]:
        """The search often chooses one of the pinned plans, which then counts once."""
        alike = defaultdict(list)
        for case in self.cases:
            plan = case.read_plan()
            choices = json.dumps([plan[key] for key in ("layout", "placements", "splits")])
            alike[case.model.name, choices].append(case)
        return list(alike.values())

    def report(self) -> None:
        errors, errors_of_medians = [], []
        chosen: dict[tuple[str, int], float] = {}
        fastest: dict[tuple[str, int], float] = {}
        print(f"{'model':13} ranks  predicted   measured  error  pins (* is the search's choice)")
        for cases in self.list_distinct():
            case, is_chosen = cases[-1], not cases[0].pins
            times = sorted(time for each in cases for time in each.read_times())
            # The lower quartile, as in `oslo calibrate`: a machine's other users only slow it.
            predicted, measured = self.predict(case), times[len(times) // 4]
            errors.append(abs(predicted / measured - 1))
            errors_of_medians.append(abs(predicted / statistics.median(times) - 1))
            rivals = case.model.name, case.ranks
            fastest[rivals] = min(measured, fastest.get(rivals, measured))
            if is_chosen:
                chosen[rivals] = measured
            layout = case.read_plan()["layout"]
            pins = ",".join(f"{k}={layout[k]}" for k in ("dp", "tp", "pp", "microbatch", "zero"))
            print(
                f"{case.model.name:13} {case.ranks:5} {1e3 * predicted:7.1f} ms "
                f"{1e3 * measured:7.1f} ms {predicted / measured - 1:+6.1%}  "
                f"{case.pins or pins}{' *' if is_chosen else ''}"
            )
        print(
            f"\n{len(errors)} plans: median error {statistics.median(errors):.1%}, "
            f"largest {max(errors):.1%}; against each plan's median step, "
            f"{statistics.median(errors_of_medians):.1%}\n"
            "The plan chosen, against the fastest measured:"
        )
        for (name, ranks), seconds in chosen.items():
            print(f"  {name:13} on {ranks}: {seconds / fastest[name, ranks] - 1:+.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("actions", nargs="*", metavar="STEP", help=f"default: {' '.join(STEPS)}")
    add("--work", type=Path, metavar="DIR", help="keep binaries and times in this folder")
    add("--models", nargs="+", metavar="NAME", help="only these")
    add("--rounds", type=positive, default=4, help="turns that each plan gets (default: 4)")
    add("--steps", type=positive, default=2, help="timed steps in a turn (default: 2)")
    add("--oslo", type=Path, default=REPOSITORY / "build/bin/oslo", help="the compiler")
    args = parser.parse_args()
    if unknown := [action for action in args.actions if action not in STEPS]:
        parser.error(f"there is no step '{unknown[0]}'; choose from {', '.join(STEPS)}")
    if args.actions and not args.work:
        parser.error("single steps need --work DIR")

    with tempfile.TemporaryDirectory() as scratch:
        work = (args.work or Path(scratch)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        try:
            benchmark = Benchmark(args, work)
            for action in args.actions or STEPS:
                getattr(benchmark, action)()
        except FileNotFoundError as error:
            sys.exit(f"error: {error}; run the steps in the order {', '.join(STEPS)}")
        except BenchmarkError as error:
            sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
