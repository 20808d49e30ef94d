#!/usr/bin/env python3
"""Compare the memory of plans for Megatron-LM with runs that others measured.

Each run's layout is pinned, with `--for megatron`. A run that Oslo refuses for it is left out.
"""

import argparse
import csv
from pathlib import Path
from statistics import median

from planning import format_table, plan
from published_runs import RUNS, describe_layout, describe_model
from workloads import REPOSITORY, BenchmarkError

FILES = ["bigscience_176b", "megatron_seqsel", "nvidia_dgxc", "zero_bubble"]


def compare(oslo: Path, path: Path, verbose: bool) -> list[str]:
    fits: dict[str, list[bool]] = {"ok": [], "oom": []}
    ratios = []
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        flags = {flag: row[flag] for flag in ("batch", "seq", "dtype")}
        flags |= {"for": "megatron", "cluster": f"{row['gpu']}:{row['gpus']}"}
        try:
            made = plan(oslo, describe_model(row), pin=describe_layout(row), **flags)
        except BenchmarkError as error:
            if "as Oslo plans for it" not in str(error):
                raise
            continue
        peak = made["peak_bytes"] / 2**30
        fits[row["outcome"]].append(made["fits"])
        if row["peak_gib"]:
            ratios.append(peak / float(row["peak_gib"]))
        if verbose:
            print(
                row["id"], row["outcome"], f"{row['peak_gib']:>6} {peak:6.1f}", describe_layout(row)
            )
    spread = ratios and f"{min(ratios):.2f}, {median(ratios):.2f}, {max(ratios):.2f}"
    counts = [f"{sum(each)} of {len(each)}" if each else "" for each in fits.values()]
    return [f"`{path.stem}`", *counts, spread or ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="CSV files as in runs/")
    parser.add_argument("--oslo", type=Path, default=REPOSITORY / "build/bin/oslo")
    parser.add_argument("--verbose", action="store_true", help="print each run")
    args = parser.parse_args()
    head = ["Runs", "Ran, and fit", "Ran out, but fit", "Planned / measured: least, median, most"]
    files = args.files or [RUNS / f"{name}.csv" for name in FILES]
    print(format_table("lrrr", [head, *(compare(args.oslo, f, args.verbose) for f in files)]))


if __name__ == "__main__":
    main()
