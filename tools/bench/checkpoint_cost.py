#!/usr/bin/env python3
"""Measure how long a checkpoint of GPT-2 holds up the steps, and the memory of its export.

The same run is made with its snapshot in host memory, and with none, so that it waits for the disk.
"""

import argparse
import json
import os
import shlex
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from workloads import MIB, REPOSITORY, BenchmarkError, Workload, gpt2, positive, read_steps, run

WORKLOAD = Workload("gpt2-124m", batch=2, seq=32, config=gpt2())


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())


def measure_stalls(work: Path, every: int, saves: int, *flags: str) -> str:
    # The last save is left out, as the run ends by waiting for it.
    steps = every * saves + 2
    run(
        *(work / "trainer", "fit", "--data", work / "data.npy", "--out", work / "run"),
        *("--steps", steps, "--save-every", every, "--keep-last", 1),
        *("--no-save", "--overwrite", *flags),
    )
    log = read_steps(work / "run")[:-1]
    stalls = [f"{line['save_stall_s']:.2f}" for line in log if line.get("save_stall_s", 0) > 0.005]
    step = statistics.median(line["step_s"] for line in log)
    return f"stalls of {', '.join(stalls)} s; the median step takes {step:.2f} s"


def measure_process(*command: object) -> str:
    """The kernel counts this script's own size into the peak, if that is the larger."""
    words = [str(word) for word in command]
    began = time.monotonic()
    _, status, usage = os.wait4(os.posix_spawn(words[0], words, os.environ), 0)
    if status != 0:
        raise BenchmarkError(f"{shlex.join(words)} failed")
    peak = usage.ru_maxrss * 1024 / MIB
    return f"{time.monotonic() - began:.1f} s, with at most {peak:.0f} MiB resident"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build-flags", default="--cluster local:1")
    parser.add_argument("--every", type=positive, default=10, help="steps between saves")
    parser.add_argument("--saves", type=positive, default=3)
    parser.add_argument("--folder", type=Path, help="on the disk to measure")
    parser.add_argument("--oslo", type=Path, default=REPOSITORY / "build/bin/oslo")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        work = Path(folder)
        (work / "config.json").write_text(json.dumps(WORKLOAD.config))
        np.save(work / "data.npy", WORKLOAD.tokens())
        shape = ["--batch", WORKLOAD.batch, "--seq", WORKLOAD.seq, *shlex.split(args.build_flags)]
        try:
            run(args.oslo, "build", work / "config.json", *shape, "-o", work / "trainer")
            print("with a snapshot:", measure_stalls(work, args.every, args.saves))
            print("without:", measure_stalls(work, 2, args.saves, "--save-memory", "4MiB"))
            checkpoint = next(work.glob("run/checkpoints/step-*"))
            print(f"a checkpoint takes {folder_bytes(checkpoint) / MIB:.0f} MiB")
            usage = measure_process(args.oslo, "export", checkpoint, "-o", work / "model")
            print(f"the export of {folder_bytes(work / 'model') / MIB:.0f} MiB takes {usage}")
        except BenchmarkError as error:
            print(f"error: {error}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
