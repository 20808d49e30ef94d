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
import os
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

from oslo_trainer import STEPS_TO_PEAK, Oslo, OsloTrainer

from torch_trainer import TorchTrainer
from workloads import (
    MIB,
    REPOSITORY,
    BenchmarkError,
    Workload,
    llama,
    measure_peak_bytes,
    positive,
    time_in_turns,
)

KEEP_ALL = "remat=none,swap=none"
# Taken off the arena's budget for the runtime's own buffers, which are measured too.
RUNTIME_BYTES = 6 * MIB


def make_workload(batch: int, seq: int, layers: int, width: int) -> Workload:
    config = llama(width, layers, max_position_embeddings=seq, num_attention_heads=4)
    return Workload("llama", batch, seq, config)


EMPTY = make_workload(batch=2, seq=8, layers=1, width=16)


def make_torch_trainer(workload: Workload, checkpointing: bool) -> TorchTrainer:
    trainer = TorchTrainer(workload)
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
        f"trainer.take_steps({STEPS_TO_PEAK})"
    )
    environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": "16384"}
    return measure_peak_bytes(
        sys.executable, "-c", script, cwd=Path(__file__).parent, env=environment
    )


def plan_flags(workload: Workload, pins: str, budget: int | None = None) -> list[object]:
    return [
        *("--cluster", "local:1", "--pin", f"microbatch={workload.batch},{pins}"),
        *(("--memory", budget) if budget else ()),
    ]


def find_largest_batch(oslo: Oslo, workload: Workload, pins: str, budget: int) -> int:
    def is_too_large(batch: int) -> bool:
        sized = replace(workload, batch=batch)
        return not oslo.fits(sized, *plan_flags(sized, pins, budget))

    limit = workload.batch
    while not is_too_large(limit):
        limit *= 2
    return bisect.bisect_left(range(1, limit), True, key=is_too_large)


def compare_with_torch(oslo: Oslo, workload: Workload, args: argparse.Namespace) -> int:
    """Prints the table, and returns the memory of PyTorch with checkpointing."""
    trainers: dict[str, OsloTrainer | TorchTrainer] = {}
    memory = {}
    checkpointed, matched = "PyTorch, checkpointing", "Oslo, within checkpointing's memory"

    idle = torch_peak_bytes(EMPTY, checkpointing=True)
    for name, checkpointing in (("PyTorch", False), (checkpointed, True)):
        memory[name] = torch_peak_bytes(workload, checkpointing) - idle
        trainers[name] = make_torch_trainer(workload, checkpointing)

    idle = oslo.build(EMPTY, *plan_flags(EMPTY, KEEP_ALL)).measure_peak_bytes()
    for name, pins, budget in (
        ("Oslo, remat=none", KEEP_ALL, None),
        (matched, "swap=none", max(1, memory[checkpointed] - RUNTIME_BYTES)),
        ("Oslo, remat=full", "remat=full,swap=none", None),
    ):
        trainers[name] = binary = oslo.build(workload, *plan_flags(workload, pins, budget))
        memory[name] = binary.measure_peak_bytes() - idle

    seconds = time_in_turns(trainers, args.rounds, args.steps)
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
        batch = find_largest_batch(oslo, workload, pins, budget)
        if batch == 0:
            raise BenchmarkError(f"not one sample fits with {pins}; raise --batch")
        sized = replace(workload, batch=batch)
        (step,) = oslo.build(sized, *plan_flags(sized, pins, budget)).train(1)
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
    workload = make_workload(args.batch, args.seq, args.layers, args.width)
    print(f"Llama, {args.layers} layers of width {args.width}, {args.batch} x {args.seq} tokens:")
    with tempfile.TemporaryDirectory() as folder:
        oslo = Oslo(args.oslo, Path(folder))
        try:
            train_largest_batches(oslo, workload, compare_with_torch(oslo, workload, args))
        except BenchmarkError as error:
            sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
