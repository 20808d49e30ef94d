#!/usr/bin/env python3
"""Memory against step time on a CPU, beside PyTorch with and without gradient checkpointing.

All train the same model in f32 with AdamW and clipping, on the whole batch at once, and take
turns. Memory is the peak resident size of a trainer's process, less that of the same trainer on
a model of next to no size. Oslo does not swap here, as that would only move bytes within it.

Then, with checkpointing's memory as the device's budget, Oslo trains the largest micro-batch that
fits with neither recomputation nor swapping, and the largest that fits with both.
"""

import argparse
import bisect
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import transformers

from torch_trainer import TorchTrainer
from workloads import CLIP_NORM, LEARNING_RATE, REPOSITORY, BenchmarkError, Workload, positive, run

MIB = 2**20
NO_PLAN_FITS = 3
KEEP_ALL = "remat=none,swap=none"
# The optimizer's state is there only from the second step on.
STEPS_TO_PEAK = 2
# Taken off the arena's budget for the runtime's own buffers, which are measured too.
RUNTIME_BYTES = 6 * MIB


def llama(batch: int, seq: int, layers: int, width: int) -> Workload:
    config = {
        "model_type": "llama",
        "vocab_size": 16 * width,
        "max_position_embeddings": seq,
        "hidden_size": width,
        "intermediate_size": 11 * width // 4,
        "num_hidden_layers": layers,
        "num_attention_heads": 4,
        "num_key_value_heads": 4,
    }
    return Workload("llama", batch, seq, config)


EMPTY = llama(batch=2, seq=8, layers=1, width=16)


def peak_bytes(command: list[object], **options: Any) -> int:
    """Runs a process. Its `ru_maxrss` would not do, as that starts from the size of this one."""
    words = [str(word) for word in command]
    peak = 0
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, **options) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            if found := re.search(r"VmHWM:\s+(\d+) kB", status):
                peak = 1024 * int(found[1])
            time.sleep(0.002)
    if process.returncode != 0:
        raise BenchmarkError(f"{words[0]} ended with status {process.returncode}")
    return peak


def make_torch_trainer(workload: Workload, checkpointing: bool) -> TorchTrainer:
    transformers.logging.set_verbosity_error()
    config = transformers.AutoConfig.for_model(**workload.config)
    trainer = TorchTrainer(config, workload.tokens(), "cpu", "f32")
    if checkpointing:
        trainer.model.gradient_checkpointing_enable({"use_reentrant": False})
    return trainer


def torch_peak_bytes(workload: Workload, checkpointing: bool) -> int:
    """malloc is told to give freed tensors back, so that PyTorch is not charged for its holes.

    That slows it down, so steps are timed in another process.
    """
    script = (
        "from memory_time import Workload, make_torch_trainer\n"
        f"trainer = make_torch_trainer(Workload(**{asdict(workload)}), {checkpointing})\n"
        f"trainer.time_steps({STEPS_TO_PEAK})"
    )
    environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": "16384"}
    return peak_bytes([sys.executable, "-c", script], cwd=Path(__file__).parent, env=environment)


class Oslo:
    """The compiler, and a folder for its files."""

    def __init__(self, program: Path, folder: Path) -> None:
        self.program = program
        self.folder = folder

    def command(self, verb: str, workload: Workload, pins: str, budget: int | None) -> list[object]:
        config = self.folder / "config.json"
        config.write_text(json.dumps(workload.config))
        return [
            *(self.program, verb, config, "--batch", workload.batch, "--seq", workload.seq),
            *("--cluster", "local:1", "--pin", f"microbatch={workload.batch},{pins}"),
            *(("--memory", budget) if budget else ()),
        ]

    def fits(self, workload: Workload, pins: str, budget: int) -> bool:
        words = [str(word) for word in self.command("plan", workload, pins, budget)]
        done = subprocess.run(words, capture_output=True, text=True, check=False)
        if done.returncode not in (0, NO_PLAN_FITS):
            raise BenchmarkError(done.stderr.strip())
        return done.returncode == 0

    def largest_batch(self, workload: Workload, pins: str, budget: int) -> int:
        def is_too_large(batch: int) -> bool:
            return not self.fits(replace(workload, batch=batch), pins, budget)

        limit = workload.batch
        while not is_too_large(limit):
            limit *= 2
        return bisect.bisect_left(range(1, limit), True, key=is_too_large)


class OsloTrainer:
    """A planned binary, which runs in a new process for every turn."""

    def __init__(
        self, oslo: Oslo, workload: Workload, pins: str, budget: int | None = None
    ) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=oslo.folder))
        run(*oslo.command("build", workload, pins, budget), "-o", self.folder / "trainer")
        np.save(self.folder / "tokens.npy", workload.tokens())

    def command(self, steps: int) -> list[object]:
        return [
            *(self.folder / "trainer", "fit", "--data", self.folder / "tokens.npy"),
            *("--steps", steps, "--lr", LEARNING_RATE, "--clip", CLIP_NORM),
            *("--out", self.folder, "--no-save", "--overwrite"),
        ]

    def peak_bytes(self) -> int:
        return peak_bytes(self.command(STEPS_TO_PEAK))

    def train(self, steps: int) -> list[dict[str, float]]:
        run(*self.command(steps))
        return [json.loads(line) for line in (self.folder / "log.jsonl").read_text().splitlines()]

    def time_steps(self, steps: int) -> list[float]:
        return [step["step_s"] for step in self.train(steps)]


def compare_with_torch(oslo: Oslo, workload: Workload, args: argparse.Namespace) -> int:
    """Prints the table, and returns the memory of PyTorch with checkpointing."""
    trainers: dict[str, OsloTrainer | TorchTrainer] = {}
    memory = {}
    checkpointed, matched = "PyTorch, checkpointing", "Oslo, within checkpointing's memory"

    idle = torch_peak_bytes(EMPTY, checkpointing=True)
    for name, checkpointing in (("PyTorch", False), (checkpointed, True)):
        memory[name] = torch_peak_bytes(workload, checkpointing) - idle
        trainers[name] = make_torch_trainer(workload, checkpointing)

    idle = OsloTrainer(oslo, EMPTY, KEEP_ALL).peak_bytes()
    for name, pins, budget in (
        ("Oslo, remat=none", KEEP_ALL, None),
        (matched, "swap=none", max(1, memory[checkpointed] - RUNTIME_BYTES)),
        ("Oslo, remat=full", "remat=full,swap=none", None),
    ):
        trainers[name] = binary = OsloTrainer(oslo, workload, pins, budget)
        memory[name] = binary.peak_bytes() - idle

    samples: dict[str, list[float]] = {name: [] for name in trainers}
    for _ in range(args.rounds):
        for name, trainer in trainers.items():
            # Nothing is compiled on the way, so one step warms up.
            samples[name] += trainer.time_steps(1 + args.steps)[1:]
    seconds = {name: statistics.median(times) for name, times in samples.items()}

    for name in trainers:
        print(f"  {name:36} {memory[name] / MIB:6.0f} MiB {1e3 * seconds[name]:8.0f} ms")
    print(
        f"in {memory[matched] / memory[checkpointed]:.0%} of checkpointing's memory,"
        f" Oslo has {seconds[checkpointed] / seconds[matched]:.2f}x its speed",
        flush=True,
    )
    return memory[checkpointed]


def train_largest_batches(oslo: Oslo, workload: Workload, budget: int) -> None:
    print(
        f"the largest micro-batch in {budget / MIB:.0f} MiB of device memory, and its first step:"
    )
    batches = []
    for pins in (KEEP_ALL, "remat=auto,swap=auto"):
        batch = oslo.largest_batch(workload, pins, budget)
        if batch == 0:
            raise BenchmarkError(f"not one sample fits with {pins}; raise --batch")
        trainer = OsloTrainer(oslo, replace(workload, batch=batch), pins, budget)
        (step,) = trainer.train(1)
        print(
            f"  {pins:21} {batch:4} samples {step['peak_bytes'] / MIB:8.0f} MiB"
            f" {1e3 * step['step_s']:8.0f} ms, loss {step['loss']:.3f}",
            flush=True,
        )
        batches.append(batch)
    print(f"recomputing and swapping, Oslo trains {batches[1] / batches[0]:.1f}x the micro-batch")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--batch", type=positive, default=8, help="default: 8")
    add("--seq", type=positive, default=256, help="default: 256")
    add("--layers", type=positive, default=12, help="default: 12")
    add("--width", type=positive, default=256, help="a multiple of 8 (default: 256)")
    add("--rounds", type=positive, default=3, help="turns that each trainer gets (default: 3)")
    add("--steps", type=positive, default=2, help="timed steps in a turn (default: 2)")
    add("--oslo", type=Path, default=REPOSITORY / "build/bin/oslo", help="the compiler")
    args = parser.parse_args()
    if args.width % 8 != 0:
        parser.error(f"--width is {args.width}, but four rotary heads need a multiple of 8")
    if not args.oslo.is_file():
        parser.error(f"there is no {args.oslo}; run tools/dev build, or name it with --oslo")
    return args


def main() -> None:
    args = parse_arguments()
    workload = llama(args.batch, args.seq, args.layers, args.width)
    print(f"Llama, {args.layers} layers of width {args.width}, {args.batch} x {args.seq} tokens:")
    with tempfile.TemporaryDirectory() as folder:
        oslo = Oslo(args.oslo.absolute(), Path(folder))
        try:
            train_largest_batches(oslo, workload, compare_with_torch(oslo, workload, args))
        except BenchmarkError as error:
            sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
