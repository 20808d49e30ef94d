#!/usr/bin/env python3
"""Time a step on two CPU ranks of one thread: Oslo beside PyTorch over Gloo, in the same layout.

A Llama trains in f32 with AdamW and clipping. PyTorch runs eagerly, and with each layer compiled.
They take turns with Oslo, and each time is the median over all rounds.
"""

import argparse
import os
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from oslo_trainer import Oslo
from torch_ranks import MICROBATCHES, RANKS, TorchRanks

from planning import format_table
from workloads import REPOSITORY, BenchmarkError, Workload, llama, positive, time_in_turns

WORKLOAD = Workload("llama", batch=8, seq=256, config=llama(384, 8, num_attention_heads=6))
PINS = {
    "DDP": "dp=2,zero=0",
    "FSDP2": "dp=2,zero=3",
    "tensor parallel": "tp=2,sp=0",
    "1F1B": f"pp=2,schedule=1f1b,microbatch={WORKLOAD.batch // MICROBATCHES}",
}


def compare(layout: str, oslo: Oslo, args: argparse.Namespace) -> float:
    """Prints a row of the table, and gives the speed-up."""
    trainer = oslo.build(WORKLOAD, "--cluster", f"local:{RANKS}", "--pin", PINS[layout])
    trainers: dict[str, Any] = {"oslo": trainer}
    with ExitStack() as stack:
        for name in ("eager", "compiled"):
            ranks = TorchRanks(WORKLOAD, layout, compiled=name == "compiled")
            trainers[name] = stack.enter_context(closing(ranks))
        seconds = time_in_turns(trainers, args.rounds, args.steps)
    speed_up = min(seconds["eager"], seconds["compiled"]) / seconds["oslo"]
    times = " | ".join(f"{1e3 * value:,.0f} ms" for value in seconds.values())
    print(f"| {layout} | `{PINS[layout]}` | {times} | {speed_up:.2f} |", flush=True)
    return speed_up


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--only", choices=list(PINS), action="append", help="a layout; may be repeated")
    add("--rounds", type=positive, default=3, help="turns that each trainer gets (default: 3)")
    add("--steps", type=positive, default=2, help="timed steps in a turn (default: 2)")
    add("--want", type=float, default=1, help="exit with 1 below this speed-up (default: 1)")
    add("--oslo", type=Path, default=REPOSITORY / "build/bin/oslo", help="the compiler")
    args = parser.parse_args()
    os.environ["OSLO_NUM_THREADS"] = "1"
    head = ["Layout", "Oslo's pins", "Oslo", "Eager", "`torch.compile`", "Speed-up"]
    print(format_table("llrrrr", [head]), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        oslo = Oslo(args.oslo, Path(folder))
        return int(min(compare(layout, oslo, args) for layout in args.only or PINS) < args.want)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
