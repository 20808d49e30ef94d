"""What the benchmarks share, apart from PyTorch, which is slow to import."""

import argparse
import contextlib
import json
import re
import statistics
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

REPOSITORY = Path(__file__).resolve().parent.parent.parent
LEARNING_RATE = 1e-4
CLIP_NORM = 1.0
# Every turn starts with steps that are not counted: they compile, and warm the caches.
WARM_UP_STEPS = 2
MASKED_SHARE = 0.15
MIB = 2**20


@dataclass(frozen=True)
class Workload:
    name: str
    batch: int
    seq: int
    """Or the side of an image or a volume."""
    config: dict[str, Any]

    @property
    def is_exported(self) -> bool:
        """Whether Oslo takes it as a .pt2, and not as a config."""
        return self.config["model_type"] in ("bert", "resnet", "unet3d")

    def tokens(self) -> Any:
        """One batch."""
        return np.random.default_rng(0).integers(
            self.config["vocab_size"], size=(self.batch, self.seq)
        )

    def data(self) -> dict[str, Any]:
        """One batch, by the names of the model's inputs."""
        dice, side = np.random.default_rng(0), self.seq
        match self.config["model_type"]:
            case "resnet":
                return {
                    "pixel_values": dice.standard_normal((self.batch, 3, side, side), np.float32),
                    "labels": dice.integers(self.config["num_labels"], size=self.batch),
                }
            case "unet3d":
                volume = dice.standard_normal((self.batch, 1, side, side, side), np.float32)
                return {"volume": volume, "labels": (volume[:, 0] > 0).astype(np.int64)}
            case "bert":
                tokens = self.tokens()
                is_masked = dice.random(tokens.shape) < MASKED_SHARE
                return {"input_ids": tokens, "labels": np.where(is_masked, tokens, -100)}
        return {"input_ids": self.tokens()}


def bert(**sizes: int) -> dict[str, Any]:
    no_dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    return {"model_type": "bert", "vocab_size": 30522, **no_dropout, **sizes}


def resnet(**sizes: Any) -> dict[str, Any]:
    """ResNet-50, unless the sizes say otherwise."""
    return {"model_type": "resnet", "num_labels": 1000, **sizes}


def unet3d(*widths: int) -> dict[str, Any]:
    """That of docs/examples."""
    return {"model_type": "unet3d", "widths": widths or (8, 16, 32, 64)}


def gpt2(**sizes: int) -> dict[str, Any]:
    no_dropout = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
    # GPT-2's own function, under the name for which PyTorch has one kernel.
    activation = {"activation_function": "gelu_pytorch_tanh"}
    return {"model_type": "gpt2", "vocab_size": 50257, **no_dropout, **activation, **sizes}


def llama(width: int, layers: int, **sizes: int) -> dict[str, Any]:
    return {
        "model_type": "llama",
        "vocab_size": 16 * width,
        "hidden_size": width,
        "intermediate_size": 11 * width // 4,
        "num_hidden_layers": layers,
        **sizes,
    }


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


class BenchmarkError(Exception):
    """A failure whose message tells the user all there is to know."""


def run(*command: object, **options: Any) -> subprocess.CompletedProcess[str]:
    """`options` go to `subprocess.run`."""
    words = [str(word) for word in command]
    try:
        result = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    except OSError as error:
        raise BenchmarkError(f"cannot start {words[0]}: {error.strerror}") from error
    except subprocess.TimeoutExpired as error:
        said = ((error.stdout or b"") + (error.stderr or b"")).decode(errors="replace")
        raise BenchmarkError(f"{words[0]} ran past {error.timeout} s:\n{said.strip()}") from error
    if result.returncode != 0:
        said = result.stdout + result.stderr
        raise BenchmarkError(
            f"{' '.join(words)} ended with status {result.returncode}:\n{said.strip()}"
        )
    return result


def read_steps(out: Path) -> list[dict[str, float]]:
    """The log of a run that has ended."""
    return [json.loads(line) for line in (out / "log.jsonl").read_text().splitlines()]


def measure_peak_bytes(*command: object, **options: Any) -> int:
    """The largest resident size of one process, which must not start others to do its work."""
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


def time_in_turns(trainers: Mapping[str, Any], rounds: int, steps: int) -> dict[str, float]:
    """The median step of each. They take turns, so that a busy machine slows them alike."""
    samples: dict[str, list[float]] = {name: [] for name in trainers}
    for _ in range(rounds):
        for name, trainer in trainers.items():
            samples[name] += trainer.time_steps(steps)
    return {name: statistics.median(times) for name, times in samples.items()}


def list_family(pid: int) -> list[int]:
    """The process, and then its descendants."""
    family = [pid]
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in (task / "children").read_text().split():
                family += list_family(int(child))
    return family
