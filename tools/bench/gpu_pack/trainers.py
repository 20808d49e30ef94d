"""The planned binaries of a pack, and how to run them."""

import functools
import importlib.util
import json
import os
import time
import traceback
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ParamSpec

import numpy as np
from safetensors.numpy import save_file

from workloads import CLIP_NORM, LEARNING_RATE, BenchmarkError, Workload, read_steps, run

PACK = Path(__file__).resolve().parent
ARCHIVE, MANIFEST = "trainers.zip", "cases.json"
# The entry of the archive with which all trainers begin: their runtime.
SHARED = "shared"
PARTS = ["self-test", "parity", "ranks", "profile", "speed", "memory"]
TIMEOUT_SECONDS = 60

Result = dict[str, Any]
"""Has "passed", a one-line "summary", and figures."""

Arguments = ParamSpec("Arguments")


def catching(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Turns a failure into a result, so that other cases go on."""

    @functools.wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            text = str(error) if isinstance(error, BenchmarkError) else traceback.format_exc()
            return {"passed": False, "summary": text.strip().splitlines()[-1], "error": text}

    return wrapper


def seconds_until(deadline: float) -> float:
    """Deadlines are on the monotonic clock, which all processes share."""
    seconds = round(deadline - time.monotonic(), 1)
    if seconds <= 0:
        raise BenchmarkError("not run: its part's time was spent")
    return seconds


def library_path() -> str:
    """Falls back on the cuBLASLt and NCCL that pip installs for PyTorch."""
    wheels = importlib.util.find_spec("nvidia")
    roots = wheels and wheels.submodule_search_locations
    folders = [str(folder) for root in roots or [] for folder in Path(root).glob("*/lib")]
    return ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *folders]))


@dataclass(frozen=True)
class Trainer:
    case: dict[str, Any]
    """Its entry in the manifest."""
    folder: Path
    """Where it runs."""
    deadline: float = 0

    @classmethod
    def unpack(cls, case: dict[str, Any], scratch: Path) -> "Trainer":
        folder = scratch / case["name"]
        folder.mkdir()
        if "build_error" not in case:
            with zipfile.ZipFile(PACK / ARCHIVE) as archive:
                own = archive.read(case.get("binary", case["name"]))
                (folder / "trainer").write_bytes(archive.read(SHARED) + own)
            (folder / "trainer").chmod(0o755)
        return cls(case, folder)

    def until(self, deadline: float) -> "Trainer":
        return replace(self, deadline=deadline)

    @property
    def name(self) -> str:
        return str(self.case["name"])

    @property
    def workload(self) -> Workload:
        training = self.case["training"]
        name = self.case["workload"] or self.name
        return Workload(name, training["batch"], training["length"], self.case["config"])

    def run(self, *words: object) -> str:
        """Gives all that it printed."""
        if "build_error" in self.case:
            raise BenchmarkError(self.case["build_error"])
        defaults = {"OSLO_SHARE_GPU": "1", "NCCL_DEBUG": "WARN"} | self.case.get("variables", {})
        if words[0] == "fit":
            words = (*words, "--timeout", TIMEOUT_SECONDS / 2)
        environment = defaults | dict(os.environ) | {"LD_LIBRARY_PATH": library_path()}
        timeout = min(TIMEOUT_SECONDS, seconds_until(self.deadline))
        done = run("./trainer", *words, cwd=self.folder, env=environment, timeout=timeout)
        return done.stdout + done.stderr

    def train(self, steps: int, *flags: str) -> list[dict[str, float]]:
        """From random weights, on random data. Gives the log."""
        data = self.workload.data()
        for name in self.case["training"]["inputs"]:
            tokens = data["input_ids"]
            data[name] = tokens if name == "labels" else np.ones_like(tokens)
        save_file(data, self.folder / "random.safetensors")
        self.run(
            *("fit", "--data", "random.safetensors", "--steps", steps, "--out", "timed"),
            "--overwrite",
            *("--lr", LEARNING_RATE, "--clip", CLIP_NORM, "--no-save", *flags),
        )
        return read_steps(self.folder / "timed")

    def read(self, name: str) -> Any:
        """A JSON file that the last `train` wrote."""
        return json.loads((self.folder / "timed" / name).read_text())
