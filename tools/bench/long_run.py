#!/usr/bin/env python3
"""Watch what the processes of a long run hold, as the kernel counts it.

A small GPT-2 trains on shards over several epochs, with validation, checkpoints and TensorBoard.
Each figure is the median of the samples from a tenth of the run, summed over the processes, so a
save that is under way does not count. The exit status is 1 if any grew after the second tenth.
"""

import argparse
import contextlib
import json
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from workloads import REPOSITORY, BenchmarkError, list_family, positive, run

VOCABULARY, LENGTH, BATCH = 256, 16, 8
SHARDS, SHARD_ROWS = 8, 1000
CONFIG = {
    "model_type": "gpt2",
    "vocab_size": VOCABULARY,
    "n_positions": LENGTH,
    "n_embd": 32,
    "n_head": 2,
    "n_layer": 2,
}
TENTHS = 10
# By how much each may grow in a process. At 5,000 steps, a leak of 32 bytes a step exceeds it.
ALLOWED = {"resident KiB": 120, "virtual KiB": 120, "mappings": 0, "descriptors": 0, "threads": 0}


def measure(pid: int) -> Counter[str]:
    folder = Path(f"/proc/{pid}")
    status = dict(re.findall(r"(\w+):\s+(\d+)", (folder / "status").read_text()))
    # The count in `status` is cached for each core, and may be off by hundreds of pages.
    rollup = dict(re.findall(r"(\w+):\s+(\d+)", (folder / "smaps_rollup").read_text()))
    return Counter(
        {
            "resident KiB": int(rollup["Rss"]),
            "virtual KiB": int(status["VmSize"]),
            "mappings": (folder / "maps").read_text().count("\n"),
            "descriptors": len(list((folder / "fd").iterdir())),
            "threads": int(status["Threads"]),
            "processes": 1,
        }
    )


def prepare(args: argparse.Namespace, work: Path) -> list[str]:
    """Gives the command that trains."""
    (work / "config.json").write_text(json.dumps(CONFIG))
    (work / "shards").mkdir()
    dice = np.random.default_rng(0)
    for shard in range(SHARDS):
        np.save(work / f"shards/{shard}.npy", dice.integers(VOCABULARY, size=(SHARD_ROWS, LENGTH)))
    np.save(work / "val.npy", dice.integers(VOCABULARY, size=(2 * BATCH + 1, LENGTH)))
    shape = ["--batch", BATCH, "--seq", LENGTH, *shlex.split(args.build_flags)]
    run(args.oslo, "build", work / "config.json", *shape, "-o", work / "trainer")
    flags = f"--data shards --steps {args.steps} --val-data val.npy --eval-every 50 --keep-best"
    flags += " --save-every 50 --keep-last 2 --tensorboard --log-every 1"
    return ["./trainer", "fit", *flags.split()]


def watch(command: list[str], work: Path, steps: int) -> list[list[Counter[str]]]:
    """Gives the samples of each tenth."""
    samples: list[list[Counter[str]]] = [[] for _ in range(TENTHS)]
    log = work / "run/log.jsonl"
    with subprocess.Popen(command, cwd=work, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            # Processes come and go at both ends of the run.
            with contextlib.suppress(OSError, KeyError):
                sample = sum(map(measure, list_family(process.pid)), Counter[str]())
                if (done := log.read_bytes().count(b"\n")) < steps:
                    samples[done * TENTHS // steps].append(sample)
            time.sleep(0.1)
    if process.returncode != 0:
        raise BenchmarkError(f"the run ended with status {process.returncode}")
    if not all(samples):
        raise BenchmarkError("the run was too short to watch; raise --steps")
    return samples


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--steps", type=positive, default=5000)
    parser.add_argument("--build-flags", default="--cluster local:4 --pin dp=2,pp=2,zero=1")
    parser.add_argument("--oslo", type=Path, default=REPOSITORY / "build/bin/oslo")
    args = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as work:
            samples = watch(prepare(args, Path(work)), Path(work), args.steps)
    except BenchmarkError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1

    ends = (args.steps * (tenth + 1) // TENTHS for tenth in range(TENTHS))
    print(f"{'up to step':12}" + "".join(f"{end:9}" for end in ends))
    grown = []
    for name, allowed in ALLOWED.items():
        values = [statistics.median_low(sample[name] for sample in tenth) for tenth in samples]
        print(f"{name:12}" + "".join(f"{value:9}" for value in values))
        if values[-1] - values[1] > allowed * samples[1][0]["processes"]:
            grown.append(name)
    print(f"grew: {', '.join(grown)}" if grown else "all stayed flat")
    return 1 if grown else 0


if __name__ == "__main__":
    sys.exit(main())
