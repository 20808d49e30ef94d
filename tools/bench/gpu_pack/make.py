"""Make a folder that checks and times Oslo on a machine with a GPU, but no compiler."""

import argparse
import json
import os
import shutil
import sys
import tempfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from oslo_trainer import write_workload
from safetensors.numpy import save_file

from attention_layer import Writer
from cases import Case, list_cases
from trainers import ARCHIVE, MANIFEST, PARTS, SHARED
from workloads import REPOSITORY, BenchmarkError, Workload, run

SCRIPTS = [
    *(f"tools/bench/gpu_pack/{name}.py" for name in ("parity", "peers", "run", "trainers")),
    *(f"tools/bench/{name}.py" for name in ("torch_models", "torch_trainer", "workloads")),
    "docs/examples/unet3d.py",
    *(f"test/e2e/{name}.py" for name in ("attention_layer", "product", "reference")),
]
MOST_BYTES = 50 * 2**20
HOPPER = {"OSLO_HOPPER_KERNELS": "1"}
EXPORTING = threading.Lock()


def write_model(case: Case, folder: Path) -> list[str]:
    """Gives the arguments that build it."""
    if case.layer:
        (folder / "layer.mlir").write_text(Writer(case.layer).write())
        return ["layer.mlir", "--optimizer", "sgd"]
    training = case.training
    workload = Workload(case.name, training.batch, training.length, case.config)
    if workload.is_exported:
        # An export cannot run beside another.
        with EXPORTING:
            return [*map(str, write_workload(workload, folder)), *training.build_flags.split()]
    (folder / "config.json").write_text(json.dumps(case.config))
    rows = np.zeros((training.batch, training.length), np.int32)
    save_file(dict.fromkeys(("input_ids", *training.inputs), rows), folder / "data.safetensors")
    return ["config.json", "--data", "data.safetensors", *training.build_flags.split()]


def build(case: Case, folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    """Writes `folder`/trainer, and gives the case's entry in the manifest."""
    ranks, _, pins = case.training.layout.partition(":")
    folder.mkdir()
    entry = asdict(case) | {"ranks": int(ranks)}
    try:
        run(
            *(args.oslo.absolute(), "build", *write_model(case, folder)),
            *("--cluster", f"{args.cluster}:{ranks}"),
            *(("--pin", pins) if pins else ()),
            *("--json", "plan.json", "-o", "trainer"),
            cwd=folder,
        )
    except BenchmarkError as error:
        print(f"{case.name}: {error}", file=sys.stderr)
        return entry | {"build_error": str(error)}
    plan = json.loads((folder / "plan.json").read_text())
    return entry | {key: plan[key] for key in ("layout", "stages", "step_seconds")}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev gpu-pack", description=__doc__)
    add = parser.add_argument
    add("folder", nargs="?", type=Path, default=REPOSITORY / "build/gpu-pack", metavar="DIR")
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="pack only what these need")
    add("--only", default="", metavar="TEXT", help="pack only cases with this in their name")
    add(
        "--variant",
        action="append",
        default=[],
        metavar="[WORKLOAD:]PINS",
        help="also time a plan with these pins, as in gpt2-124m:microbatch=16; may be repeated",
    )
    add("--cluster", default="h100", help="a preset (default: h100), or local for CPU ranks")
    add("--oslo", type=Path, default=REPOSITORY / "build/bin/oslo", help="the compiler")
    args = parser.parse_args()
    args.cluster = args.cluster.partition(":")[0]
    return args


def main() -> None:
    args = parse_arguments()
    on_gpu = args.cluster != "local"
    cases = [
        case
        for case in list_cases(on_gpu, args.variant)
        if args.only in case.name and set(case.parts) & set(args.parts)
    ]
    args.folder.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        ThreadPoolExecutor(os.cpu_count()) as pool,
        zipfile.ZipFile(args.folder / ARCHIVE, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        entries = list(pool.map(lambda case: build(case, Path(scratch, case.name), args), cases))
        paths = sorted(Path(scratch).glob("*/trainer"))
        binaries = {path.parent.name: path.read_bytes() for path in paths}
        runtime = os.path.commonprefix(list(binaries.values()))
        archive.writestr(SHARED, runtime)
        for name, binary in binaries.items():
            archive.writestr(name, binary[len(runtime) :])
    entries += [
        entry | {"name": f"{entry['name']}+hopper", "binary": entry["name"], "variables": HOPPER}
        for entry in entries
        if b".target sm_90a" in binaries.get(entry["name"], b"")
    ]
    manifest = {"device": "cuda" if on_gpu else "cpu", "parts": args.parts, "cases": entries}
    (args.folder / MANIFEST).write_text(json.dumps(manifest, indent=1))
    for script in SCRIPTS:
        shutil.copy(REPOSITORY / script, args.folder)
    # The U-Net's file imports it.
    package = REPOSITORY / "tools/python/oslo_opt"
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(package, args.folder / package.name, ignore=caches, dirs_exist_ok=True)

    size = sum(file.stat().st_size for file in args.folder.rglob("*"))
    failed = [entry["name"] for entry in entries if "build_error" in entry]
    print(
        f"packed {len(cases) - len(failed)} trainers in {size / 2**20:.1f} MiB; "
        f"run: python3 {args.folder / 'run.py'}"
    )
    if failed:
        sys.exit(f"error: could not build {', '.join(failed)}")
    if size > MOST_BYTES:
        sys.exit(
            f"error: the pack is over {MOST_BYTES >> 20} MiB; pack less with --parts or --only"
        )


if __name__ == "__main__":
    main()
