#!/usr/bin/env python3
"""Time one training step on a CPU: Oslo beside PyTorch eager and torch.compile.

All three train the same model with AdamW and gradient clipping, without dropout. They take
turns, and each time is the median over all rounds.

The limit is the time of the step's products, at the best rate that PyTorch reaches on one large
product. Oslo's memory is the peak resident size of its whole process. PyTorch's is the most that
its tensors take at once, with nothing for the libraries or the allocator. Oslo is given the
faster PyTorch's memory as its budget, if any plan fits in that.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from oslo_trainer import Oslo

from planning import format_table
from torch_trainer import TorchTrainer, measure_product_rate
from workloads import (
    MIB,
    REPOSITORY,
    BenchmarkError,
    Workload,
    bert,
    gpt2,
    llama,
    positive,
    resnet,
    time_in_turns,
    unet3d,
)

WORKLOADS = [
    Workload("gpt2-124m", batch=4, seq=128, config=gpt2()),
    Workload("llama-long", batch=2, seq=2048, config=llama(256, 6, num_attention_heads=8)),
    Workload("gpt2-small", 16, 128, gpt2(vocab_size=256, n_embd=128, n_layer=4, n_head=4)),
    Workload("bert-base", batch=8, seq=128, config=bert()),
    Workload("resnet-50", batch=8, seq=224, config=resnet()),
    Workload("unet3d", batch=2, seq=64, config=unet3d()),
]
HEAD = ["Workload", "Batch", "Oslo", "Eager", "`torch.compile`", "Speed-up", "Of the limit"]
HEAD += ["Oslo's memory", "PyTorch's"]
# Taken off the arena's budget for the rest of the process.
RUNTIME_BYTES = 24 * MIB


def compare(workload: Workload, oslo: Oslo, args: argparse.Namespace) -> tuple[float, list[str]]:
    """Gives the speed-up, and a row of the table."""
    torch.compiler.reset()
    eager = TorchTrainer(workload, dtype=args.dtype)
    peers = [eager, TorchTrainer(workload, dtype=args.dtype, backend="inductor")]
    faster = min(peers, key=lambda peer: peer.time_steps(1))
    budget = faster.measure_tensor_bytes()
    flags = ["--dtype", args.dtype, "--cluster", "local:1", "--pin", "swap=none"]
    within = [*flags, "--memory", args.memory or budget - RUNTIME_BYTES]
    trainer = oslo.build(workload, *(within if oslo.fits(workload, *within) else flags))

    trainers: dict[str, Any] = {"oslo": trainer, "eager": eager, "compiled": peers[1]}
    seconds = time_in_turns(trainers, args.rounds, args.steps)
    speed_up = min(seconds["eager"], seconds["compiled"]) / seconds["oslo"]
    limit = eager.count_flops() / measure_product_rate(args.dtype)
    return speed_up, [
        workload.name,
        f"{workload.batch} of {workload.seq}",
        *(f"{1e3 * value:,.0f} ms" for value in seconds.values()),
        f"{speed_up:.2f}",
        f"{limit / seconds['oslo']:.0%}",
        *(f"{size / MIB:,.0f} MiB" for size in (trainer.measure_peak_bytes(), budget)),
    ]


def parse_arguments() -> argparse.Namespace:
    names = [workload.name for workload in WORKLOADS]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("workloads", nargs="*", default=names, help=f"default: {' '.join(names)}")
    add("--dtype", choices=["f32", "bf16"], default="f32")
    add("--batch", type=positive, help="instead of the workload's own")
    add("--seq", type=positive, help="instead of the workload's own, or the side of its images")
    add("--memory", metavar="SIZE", help="the budget of Oslo's arena, instead of PyTorch's memory")
    add("--rounds", type=positive, default=3, help="turns that each trainer gets (default: 3)")
    add("--steps", type=positive, default=2, help="timed steps in a turn (default: 2)")
    add("--want", type=float, default=1, help="exit with 1 below this speed-up (default: 1)")
    add("--oslo", type=Path, default=REPOSITORY / "build/bin/oslo", help="the compiler")
    args = parser.parse_args()
    for name in args.workloads:
        if name not in names:
            parser.error(f"there is no workload '{name}'; choose from {', '.join(names)}")
    return args


def main() -> int:
    args = parse_arguments()
    speed_ups = []
    print(format_table("ll" + "r" * (len(HEAD) - 2), [HEAD]), flush=True)
    for workload in WORKLOADS:
        if workload.name not in args.workloads:
            continue
        sized = replace(workload, batch=args.batch or workload.batch, seq=args.seq or workload.seq)
        with tempfile.TemporaryDirectory() as folder:
            speed_up, row = compare(sized, Oslo(args.oslo, Path(folder)), args)
        speed_ups.append(speed_up)
        print("|", " | ".join(row), "|", flush=True)
    return int(min(speed_ups) < args.want)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
