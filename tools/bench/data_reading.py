#!/usr/bin/env python3
"""Measure what each form of data costs a trainer: time to start, waits, and resident memory.

The model is tiny, so that reading has little time to hide in. Needs NumPy.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import numpy as np

from planning import format_table
from workloads import REPOSITORY, BenchmarkError

BATCH, LENGTH, VOCABULARY, SHARDS = 8, 128, 256, 4096
MODEL = {"model_type": "gpt2", "vocab_size": VOCABULARY, "n_embd": 32, "n_head": 2, "n_layer": 1}


def write_forms(folder: Path, tokens: int) -> Iterator[tuple[str, str]]:
    """A title and a value of --data for each."""
    rows = np.random.default_rng(0).integers(
        VOCABULARY, size=(tokens // LENGTH, LENGTH), dtype=np.uint16
    )
    np.save(folder / "rows.npy", rows)
    yield "`.npy`", "rows.npy"
    (folder / "shards").mkdir()
    for index, shard in enumerate(np.array_split(rows, SHARDS)):
        shard.tofile(folder / "shards" / f"{index}.bin")
    yield f"{SHARDS:,} shards", "shards"
    np.savez_compressed(folder / "rows.npz", rows)
    yield "deflated `.npz`", "rows.npz"
    size = 4 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with (folder / "sparse.bin").open("wb") as file:
        file.truncate(size)
    yield f"a sparse `.bin` of {size / 2**30:.0f} GiB, four times the memory", "sparse.bin"


def read_resident_mib(process: int) -> float:
    pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def measure(folder: Path, data: str, steps: int) -> list[str]:
    out = Path(tempfile.mkdtemp(dir=folder))
    # The run goes on, so that its process is still there after the last step that counts.
    flags = [f"--data={data}", f"--steps={10 * steps}", f"--out={out}", "--log-every=1"]
    began = time.monotonic()
    seconds, resident = 0.0, []
    with subprocess.Popen(
        [folder / "trainer", "fit", *flags], cwd=folder, stdout=subprocess.PIPE, text=True
    ) as process:
        lines = (line for line in process.stdout or () if line.startswith("step "))
        for step, _ in zip(range(1, steps + 1), lines, strict=False):
            seconds = seconds or time.monotonic() - began
            if step in (steps // 10, steps):
                resident.append(read_resident_mib(process.pid))
        process.kill()
    if len(resident) < 2:
        raise BenchmarkError(f"the trainer stopped early on {data}")
    log = list(map(json.loads, (out / "log.jsonl").read_text().splitlines()[steps // 10 : steps]))
    return [
        f"{seconds:.2f} s",
        *(f"{1e3 * mean(line[key] for line in log):.3f} ms" for key in ("step_s", "data_stall_s")),
        *(f"{mib:.1f} MiB" for mib in resident),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--oslo", type=Path, default=REPOSITORY / "build/bin/oslo")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--tokens", type=int, default=2**25)
    args = parser.parse_args()
    head = ["Data", "To the first step", "Step", "Its wait"]
    head += [f"Resident at step {args.steps // 10:,}", f"At {args.steps:,}"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "config.json").write_text(json.dumps(MODEL))
        flags = [f"--batch={BATCH}", f"--seq={LENGTH}", "--cluster=local:1"]
        subprocess.run(
            [args.oslo, "build", folder, *flags, "-o", folder / "trainer"],
            stdout=subprocess.DEVNULL,
            check=True,
        )
        rows = [
            [title, *measure(folder, data, args.steps)]
            for title, data in write_forms(folder, args.tokens)
        ]
    print(format_table("lrrrrr", [head, *rows]))


if __name__ == "__main__":
    main()
