#!/usr/bin/env python3
"""Time what comes before the first step. The exit status is 1 if a figure misses its aim.

Oslo's times are by the clock, and the median of a few rounds. That of torch.compile is of one
first step with empty caches, less a later step.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from oslo_trainer import write_workload

from planning import format_table
from workloads import REPOSITORY, BenchmarkError, Workload, gpt2, positive, read_steps, run

WORKLOAD = Workload("gpt2-124m", batch=4, seq=128, config=gpt2())
LARGE = ["llama3-405b", "--cluster", "h100:16384", "--batch", "2048", "--seq", "8192"]


def time_command(*command: object) -> float:
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


def time_start(command: list[object], out: Path) -> float:
    """From the command to the start of its first step."""
    start = time.time()
    run(*command, "--steps", 1, "--out", out, "--overwrite", "--no-save")
    (step,) = read_steps(out)
    return float(step["time"] - step["step_s"] - start)


def time_torch_compile(folder: Path) -> float:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "inductor")
    from torch_trainer import TorchTrainer

    first, later = TorchTrainer(WORKLOAD, backend="inductor").take_steps(2)
    return first - later


def measure(oslo: Path, folder: Path, rounds: int) -> list[tuple[str, float, float, str]]:
    """Each figure, its aim and its unit."""

    def repeat(action: Callable[[], float]) -> float:
        return statistics.median(action() for _ in range(rounds))

    os.environ["OSLO_CACHE_DIR"] = str(folder / "cache")
    model, *shape = write_workload(WORKLOAD, folder)
    shape += ["--cluster", "local:1"]
    binary = folder / "trainer"
    build = repeat(lambda: time_command(oslo, "build", model, *shape, "-o", binary))
    large = repeat(lambda: time_command(oslo, "build", *LARGE, "-o", binary))

    run(oslo, "train", model, *shape, "--steps", 1, "--out", folder / "trained")
    seeded: list[object] = [oslo, "train", model, *shape]
    loaded = [*seeded, "--weights", folder / "trained"]
    starts = [repeat(lambda way=way: time_start(way, folder / "run")) for way in (loaded, seeded)]  # type: ignore[misc]
    return [
        ("`oslo build` of GPT-2 124M", build, 5, " s"),
        ("that, as a share of `torch.compile`", 100 * build / time_torch_compile(folder), 10, "%"),
        ("`oslo build` of Llama 3 405B for 16,384 H100s", large, 30, " s"),
        ("its binary", binary.stat().st_size / 1e6, 50, " MB"),
        ("a cached `oslo train` of GPT-2 124M, to its first step", starts[0], 2, " s"),
        ("the same with weights from the seed", starts[1], 2, " s"),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--oslo", type=Path, default=REPOSITORY / "build/bin/oslo")
    parser.add_argument("--rounds", type=positive, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        figures = measure(args.oslo, Path(folder), args.rounds)
    rows = [[name, f"{value:.1f}{unit}", f"{aim}{unit}"] for name, value, aim, unit in figures]
    print(format_table("lrr", [["Figure", "Measured", "Aim: under"], *rows]))
    return int(any(value >= aim for _, value, aim, _ in figures))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
