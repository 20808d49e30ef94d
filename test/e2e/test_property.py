"""Whatever the model, the layout and the budget, training equals that on one rank.

Dead device memory holds NaN. $OSLO_DRAWS names other seeds than the usual, as in 100-399.
"""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

import pytest

from drawn_models import (
    DATA,
    FAMILIES,
    Model,
    draw_gpt2,
    draw_graph,
    draw_images,
    draw_llama,
    draw_messages,
    draw_mixtral,
)
from one_rank import assert_same_as_one_rank, train_on_one_rank
from product import NO_PLAN_FITS, assert_pins_hold, cluster_flags, read_json, read_log, run

FIRST_SEED, LAST_SEED = map(int, os.environ.get("OSLO_DRAWS", "0-14").split("-"))
SCHEDULES = ["gpipe", "1f1b", "interleaved", "zero-bubble", "v"]
MOST_RANKS, MOST_RANKS_WITH_AXES = 6, 8
PATTERNS = ["attention.context", "attention.[qv]_proj", "mlp.up", ".*norm", "head.logits", ".*"]

Pins = dict[str, int | str]
Family = Callable[[Random, int, int, int], Model]

RINGS: list[Pins] = [{"cp": size, "cp_mode": "ring"} for size in (2, 3, 4)]
HEADS: list[Pins] = [{"cp": size, "cp_mode": "heads"} for size in (2, 3)]
GRIDS: list[Pins] = [
    {"tp": 4, "tp_mode": "2d"},
    {"tp": 4, "tp_mode": "2d", "cp": 2},
    {"tp": 8, "tp_mode": "2.5d"},
    {"tp": 8, "tp_mode": "3d"},
]
TILES: list[Pins] = [{"h": 2}, {"w": 3}, {"h": 2, "w": 2}, {"h": 3, "w": 2}]
EXPERTS: list[Pins] = [{"ep": 2}, {"ep": 3}, {"ep": 2, "cp": 2}, {"ep": 2} | GRIDS[0]]
AXES: list[tuple[Family, list[Pins]]] = [
    (draw_gpt2, RINGS + HEADS),
    (draw_llama, GRIDS),
    (draw_mixtral, EXPERTS),
    (draw_images, TILES),
    (draw_messages, [{"cp": 2}, {"cp": 3}]),
    (draw_llama, RINGS + HEADS),
    (draw_gpt2, GRIDS),
    (draw_graph, [*GRIDS, {"cp": 3}]),
    (draw_images, [*TILES, {"h": 2} | GRIDS[0]]),
]


@dataclass(frozen=True)
class Layout:
    pins: Pins
    ranks: int
    parts: int

    def __str__(self) -> str:
        return f"{self.ranks}:" + ",".join(f"{key}={value}" for key, value in self.pins.items())


def draw_sizes(random: Random, axes: Pins) -> tuple[int, int, int, int]:
    """Those of pp, dp and tp that `axes` leave room for, and the number of tiles."""
    tiles = math.prod(int(axes.get(axis, 1)) for axis in ("cp", "h", "w"))
    ep, grid = int(axes.get("ep", 1)), int(axes.get("tp", 1))
    room = (MOST_RANKS_WITH_AXES if axes else MOST_RANKS) // (tiles * ep * grid)
    pp = random.choice([size for size in (1, 2, 2, 3, 4) if size <= room])
    dp = random.choice([size for size in (1, 2, 2, 3) if pp * size <= room])
    tp = random.choice([size for size in (1, 1, 2, 3) if pp * dp * size <= room])
    return pp, dp * ep, grid if grid > 1 else tp, tiles


def draw_layout(random: Random, schedule: str, batch: int, axes: Pins) -> Layout:
    pp, dp, tp, tiles = draw_sizes(random, axes)
    chunks = {"interleaved": random.choice([2, 3]), "v": 2}.get(schedule, 1)
    pins = axes | {"dp": dp, "tp": tp, "pp": pp, "schedule": schedule, "chunks": chunks}
    pins["microbatch"] = min(random.choice([1, 1, 2, 3]), max(batch // dp, 1))
    # What is not pinned is the planner's to choose.
    choices: dict[str, list[int | str]] = {
        "sp": [0, int(tp > 1)],
        "zero": [0, 1, 2, 3] if dp * tiles > 1 else [0],
    }
    if random.random() < 0.6:
        choices |= {"remat": ["none", "selective", "full"], "swap": ["none", "all"]}
    pins |= {key: random.choice(among) for key, among in choices.items() if random.random() < 0.75}
    # A grid that splits the samples takes only micro-batches that it can cut evenly.
    if "tp_mode" in axes and pins.get("sp") == 0:
        del pins["microbatch"]
    return Layout(pins, dp * tp * pp * tiles, pp * chunks)


def draw_policies(random: Random, layout: Layout) -> list[str]:
    """For a transformer's activations, and only where no pin could contradict them."""
    if layout.pins.keys() & {"remat", "swap"}:
        return []
    return [f"--{policy} {random.choice(PATTERNS)}" for policy in ("keep", "swap", "recompute")]


def draw_budget(random: Random, plan_flags: str) -> int:
    """At or a little above the least, where the planner needs all that it has."""
    run(f"oslo plan {plan_flags} --memory 1KiB --json least.json", NO_PLAN_FITS)
    return int(read_json("least.json")["least_budget_bytes"] * random.choice([1, 1.1, 1.3, 2]))


@pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1))
def test_draw(seed: int) -> None:
    # Any 15 seeds in a row pair every family with every schedule.
    check_draw(seed, FAMILIES[seed % len(FAMILIES)], {})


@pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1))
def test_draw_with_axes(seed: int) -> None:
    family, choices = AXES[seed % len(AXES)]
    check_draw(seed, family, Random(f"axes {seed}").choice(choices))


def check_draw(seed: int, family: Family, axes: Pins) -> None:
    random = Random(seed)
    batch = random.randint(3, 10)
    layout = draw_layout(random, SCHEDULES[seed % len(SCHEDULES)], batch, axes)
    rows = 2 * batch + random.randint(1, batch)
    model = family(random, layout.parts, batch, rows)
    optimizer = random.choice(["sgd", "adamw"]) if model.takes_adamw else "sgd"
    # In bf16 weights have a second copy. AdamW would scale its rounding up.
    dtype = random.choice(["f32", "bf16"]) if model.is_transformer and optimizer == "sgd" else "f32"
    shape_flags = f"{model.flags} --data {DATA} --optimizer {optimizer} --dtype {dtype}"
    rate = 0.05 if optimizer == "sgd" else 1e-3
    fit_flags = f"--data {DATA} --lr {rate} --clip {random.choice([0, 0.3])} --seed {seed}"

    cuts = random.sample(model.cuts, min(random.randrange(layout.parts), len(model.cuts)))
    wishes = [f"--cut {cut}" for cut in cuts]
    wishes += draw_policies(random, layout) if model.is_transformer else []
    plan_flags = " ".join([shape_flags, cluster_flags(str(layout)), *wishes])
    budget = draw_budget(random, plan_flags)
    build = f"oslo build {plan_flags} --memory {budget} --poison -o trainer"
    print(build, f"./trainer fit {fit_flags}", sep="\n")
    run(build)
    run(f"./trainer fit {fit_flags}")
    assert_pins_hold(str(layout))
    assert max(read_log("peak_bytes")) <= budget

    train_on_one_rank(shape_flags, fit_flags)
    assert_same_as_one_rank(dtype=dtype)
